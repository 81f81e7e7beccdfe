"""Every key of DI-engine's serial interface binds, and is either used or said to have no effect."""

import logging

import pytest
from torch import nn

from ding.builder.experiment import bind_experiment
from ding.config.files import copy_tree, set_key
from ding.config.settings import settings_of
from ding.entry import serial_pipeline
from ding.utils import InputError
from tests.helpers import at_random, play, result

HOOK, RING = "learn.learner.hook", "other.replay_buffer"
# Each key has the value that trains, and another.
RUN = {
    "exp_name": ("run", "other"),
    "env.collector_env_num": (2, 3),
    "env.evaluator_env_num": (1, 2),
    "env.n_evaluator_episode": (1, 2),
    "env.stop_value": (1e10, 5),
    "env.replay_path": ("video", "films"),
    "env.manager.shared_memory": (True, False),
    "env.manager.reset_inplace": (False, True),
    "env.manager.max_retry": (1, 2),
}
SHARED = {
    "cuda": (True, False),
    "multi_gpu": (False, True),
    "on_policy": (False, True),
    "load_path": ("a", "b"),
    "learn.ignore_done": (False, True),
    "learn.resume_training": (False, True),
    "learn.batch_size": (8, 4),
    "learn.learner.load_path": ("a", "b"),
    f"{HOOK}.load_ckpt_before_run": ("", "a"),
    f"{HOOK}.log_show_after_iter": (100, 1),
    f"{HOOK}.save_ckpt_after_iter": (10_000, 1),
    f"{HOOK}.save_ckpt_after_run": (True, False),
    "collect.n_sample": (16, 8),
    "collect.unroll_len": (1, InputError),
    "collect.data_type": ("naive", "hdf5"),
    "collect.save_path": ("a", "b"),
    "collect.model_path": ("a", "b"),
    "collect.collector.collect_print_freq": (100, 1),
    "eval.evaluator.eval_freq": (1000, 1),
    "eval.evaluator.render": (dict(render_freq=-1, mode="train_iter"), dict(render_freq=5)),
    f"{RING}.replay_buffer_size": (500, 600),
    f"{RING}.max_staleness": (float("inf"), InputError),
    f"{RING}.alpha": (0.6, 1),
    f"{RING}.beta": (0.4, 1),
    f"{RING}.anneal_step": (1e5, 0),
    "model.activation": (nn.ReLU(), nn.Tanh()),
    "model.norm_type": (None, "LN"),
}
PRIORITIES = dict.fromkeys(("priority", "priority_IS_weight"), (True, False))
NO_PRIORITIES = dict.fromkeys(PRIORITIES, (False, InputError)) | {f"{RING}.max_use": (float("inf"), InputError)}
PRIORITIES |= {f"{RING}.max_use": (16, 2)}
EPS = {
    "other.eps.type": ("exp", "linear"),
    "other.eps.start": (0.95, 1),
    "other.eps.end": (0.1, 0),
    "other.eps.decay": (1e4, 5),
}
RATE, UPDATES = {"learn.learning_rate": (1e-3, 1)}, {"learn.update_per_collect": (2, 3)}
Q_MODEL = {
    "model.encoder_hidden_size_list": ([8, 8], [4]),
    "model.dueling": (True, False),
    "model.head_hidden_size": (8, 4),
    "model.head_layer_num": (1, 2),
}
HEADS = {
    f"model.{net}_head_{key}": values
    for net in ("actor", "critic")
    for key, values in {"hidden_size": (8, 4), "layer_num": (1, 2)}.items()
}
Q_LEARNING = {
    **Q_MODEL,
    **PRIORITIES,
    **EPS,
    **RATE,
    **UPDATES,
    "discount_factor": (0.9, 0.5),
    "nstep": (2, 3),
    "model.noise": (False, True),
}
PPO = {
    **HEADS,
    **RATE,
    **UPDATES,
    "action_space": ("discrete", "continuous"),
    "recompute_adv": (True, False),
    "learn.epoch_per_collect": (2, 3),
    "learn.value_weight": (0.5, 1),
    "learn.entropy_weight": (0, 1),
    "learn.clip_ratio": (0.2, 0.1),
    "learn.adv_norm": (True, False),
    "learn.value_norm": (True, False),
    "learn.ppo_param_init": (True, False),
    "learn.grad_clip_type": ("clip_norm", "clip_value"),
    "learn.grad_clip_value": (0.5, 1),
    "learn.lr_scheduler.epoch_num": (10, 5),
    "learn.lr_scheduler.min_lr_lambda": (0, 0.1),
    "learn.kl_beta": (0, 0.1),
    "learn.kl_type": ("k1", "k3"),
    "learn.pretrained_model_path": ("a", "b"),
    "collect.discount_factor": (0.99, 0.5),
    "collect.gae_lambda": (0.95, 0.5),
    "collect.collector_env_num": (2, 3),
    "model.encoder_hidden_size_list": ([8, 8], [4]),
    "model.share_encoder": (True, False),
    "model.action_space": ("discrete", "continuous"),
    "model.sigma_type": ("independent", "conditioned"),
    "model.bound_type": (None, "tanh"),
}
CRITICS = {
    **PRIORITIES,
    **HEADS,
    **UPDATES,
    "random_collect_size": (16, 5),
    "learn.target_theta": (0.005, 1),
    "learn.discount_factor": (0.99, 0.5),
    "model.twin_critic": (True, False),
}
SAC = {
    **CRITICS,
    **{f"learn.learning_rate_{part}": (3e-4, 1) for part in ("q", "policy", "alpha")},
    "learn.alpha": (0.2, 1),
    "learn.auto_alpha": (True, False),
    "learn.target_entropy": (None, 0.1),
    "learn.reparameterization": (True, InputError),
    "learn.value_network": (False, InputError),
    "collect.collector_logit": (False, True),
}
TD3 = {
    **CRITICS,
    **{f"learn.learning_rate_{part}": (1e-3, 1) for part in ("actor", "critic")},
    "learn.actor_update_freq": (2, 1),
    "learn.noise": (True, False),
    "learn.noise_sigma": (0.2, 0.1),
    "learn.noise_range": (dict(min=-0.5, max=0.5), dict(min=-1, max=1)),
    "collect.noise_sigma": (0.1, 0.2),
    "model.action_space": ("regression", InputError),
}
POLICIES = {
    "dqn": {
        **Q_LEARNING,
        "noisy_net": (False, True),
        "learn.target_update_freq": (100, 5),
        "learn.target_theta": (0.1, 1),
    },
    "ppo": PPO | NO_PRIORITIES | {"learn.update_per_collect": (1, InputError)},
    "ppo_offpolicy": {
        **PPO,
        **PRIORITIES,
        **dict.fromkeys(("nstep_return", "learn.nstep_return"), (False, InputError)),
        "nstep": (3, 1),
        "learn.nstep": (3, 1),
    },
    "sac": {**SAC, "model.action_space": ("reparameterization", InputError)},
    "discrete_sac": {**SAC, **EPS},
    "ddpg": TD3,
    "td3": TD3,
    "r2d2": {
        **Q_LEARNING,
        "burnin_step": (2, 3),
        "learn_unroll_len": (3, 4),
        "learn.target_update_theta": (0.001, 1),
        "learn.target_update_freq": (100, 5),
        "learn.value_rescale": (True, False),
        "collect.traj_len_inf": (True, False),
        "collect.env_num": (2, 3),
        "eval.env_num": (1, 2),
        "model.lstm_type": ("normal", InputError),
        "model.noise": (False, InputError),
        "model.res_link": (True, False),
    },
    "bc": {
        **Q_MODEL,
        **RATE,
        "continuous": (False, True),
        "loss_type": ("l1_loss", "mse_loss"),
        "collect.data_path": ("expert_data.pkl", "other"),
        "learn.train_epoch": (2, 3),
        "learn.optimizer": ("SGD", "Adam"),
        "learn.momentum": (0.9, 0),
        "learn.weight_decay": (1e-4, 0),
        "learn.lr_decay": (True, False),
        "learn.decay_epoch": (30, 2),
        "learn.decay_rate": (0.1, 0.5),
        "learn.warmup_lr": (1e-4, 1),
        "learn.warmup_epoch": (3, 1),
        "learn.tanh_mask": (False, InputError),
    },
}
TRAINED = {
    "batch_size": (8, 4),
    "learning_rate": (1e-3, 1),
    "update_per_collect": (2, 3),
    "clear_buffer_per_iters": (1, 2),
}
FILE = {"expert_data_path": ("expert_data.pkl", "./b"), "clear_buffer_per_iters": (1, 2)}
BONUS = {
    **TRAINED,
    "obs_shape": (4, 5),
    "hidden_size_list": ([8, 8], [4]),
    "obs_norm": (True, False),
    "obs_norm_clamp_min": (-1, -2),
    "obs_norm_clamp_max": (1, 2),
    "intrinsic_reward_weight": (0.01, 1),
    "intrinsic_reward_type": ("add", "assign"),
    "intrinsic_reward_rescale": (0.1, 1),
    "extrinsic_reward_norm": (True, False),
    "extrinsic_reward_norm_max": (1, 2),
}
REWARD_MODELS = {
    "gail": {
        **TRAINED,
        "input_size": (5, 6),
        "action_size": (2, 3),
        "hidden_size": (8, 4),
        "target_new_data_count": (16, 8),
        "data_path": (".", "b"),
        "expert_model_path": ("a", "b"),
        "collect_count": (1e5, 5),
        "reward_model_path": ("a", "b"),
    },
    "pwil": {**FILE, "s_size": (4, 5), "a_size": (2, 1), "sample_size": (20, 10), "alpha": (5, 1), "beta": (5, 1)},
    "red": {**TRAINED, **FILE, "input_size": (5, 6), "hidden_size": (8, 4), "sample_size": (20, 10), "sigma": (0.5, 1)},
    "pdeil": {**FILE, "alpha": (0.5, 0.1), "discrete_action": (False, True)},
    "rnd": BONUS,
    "icm": {**BONUS, "action_shape": (2, 3), "reverse_scale": (1, 2)},
}


def keys_of(policy, reward_model):
    continuous = policy in ("sac", "ddpg", "td3")
    shapes = {"model.obs_shape": (3 if continuous else 4, 9), "model.action_shape": (1 if continuous else 2, 9)}
    keys = RUN | {f"policy.{key}": values for key, values in (SHARED | shapes | POLICIES[policy]).items()}
    keys |= {f"reward_model.{key}": values for key, values in REWARD_MODELS.get(reward_model, {}).items()}
    create = dict(
        env=dict(type="pendulum" if continuous else "cartpole"),
        env_manager=dict(type="base"),
        policy=dict(type=policy, import_names=[f"ding.policy.{policy}"]),
        replay_buffer=dict(type="deque", import_names=["ding.data.buffer.deque_buffer_wrapper"]),
        collector=dict(type="sample"),
        **({"reward_model": dict(type=reward_model)} if reward_model else {}),
    )
    return keys, create


def tree(keys, **changes):
    main = {}
    for key, (value, _) in keys.items():
        set_key(main, key, copy_tree(changes.get(key, value)))
    return main


CASES = [(policy, None) for policy in POLICIES] + [("dqn", model) for model in REWARD_MODELS]


@pytest.mark.parametrize(("policy", "reward_model"), CASES)
def test_a_config_with_every_key_makes_updates(policy, reward_model, caplog):
    play("CartPole-v1", at_random, 3).save("expert_data.pkl")
    keys, create = keys_of(policy, reward_model)
    serial_pipeline((tree(keys), create), max_train_iter=4)
    assert result()["train_iter"] >= 4
    assert "is not a setting" not in caplog.text


@pytest.mark.parametrize(("policy", "reward_model"), CASES)
def test_each_key_changes_the_bound_config_or_is_said_to_have_no_effect(policy, reward_model, caplog):
    def bound(**changes):
        experiment = bind_experiment((tree(keys, **changes), create), demos_exist=False)
        sections = (experiment.run, experiment.env, experiment.policy, *(entry.config for entry in experiment.rewards))
        return [repr(getattr(section, name)) for section in sections for name in settings_of(type(section))]

    keys, create = keys_of(policy, reward_model)
    with caplog.at_level(logging.INFO):
        first = bound()
    idle = [
        name for line in caplog.messages if "no effect" in line for name in line.rstrip(".").split(": ")[1].split(", ")
    ]
    for key, (_, other) in keys.items():
        if other is InputError:
            with pytest.raises(InputError, match=key):
                bound(**{key: "another"})
        elif not reward_model or key.startswith("reward_model"):
            said = any(f"{key}.".startswith(f"{name}.") for name in idle)
            assert (bound(**{key: other}) != first) != said, key
