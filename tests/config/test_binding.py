import copy
import dataclasses
from pathlib import Path

import pytest
import torch
from torch import nn

from ding.builder.experiment import bind_experiment
from ding.cli.reference import render
from ding.config.files import as_source, load_pair, set_key
from ding.entry import serial_pipeline
from ding.utils import POLICY_REGISTRY, InputError
from tests.helpers import AGENTS, ROOT, pair, weights
from tests.toy_envs import Counter


def test_all_problems_come_together_before_any_env_or_folder():
    settings = {
        "policy.learn.learning_rte": 0.1,
        "policy.discount_factor": 1.5,
        "env.collector_env_num": "many",
        "reward_model": dict(type="gail", expert_data_path="absent.npz"),
    }
    made = Counter.made
    with pytest.raises(InputError) as error:
        serial_pipeline(pair(settings=settings))
    assert sorted(str(error.value).splitlines()) == [
        "env.collector_env_num must be a whole number (at least 1), not 'many'.",
        "policy.discount_factor must be a number (at least 0 and at most 1), not 1.5.",
        "policy.learn.learning_rte is not a setting of 'dqn'. Did you mean policy.learn.learning_rate?",
        "reward_model.expert_data_path: absent.npz does not exist.",
    ]
    assert Counter.made == made
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("policy.lern.batch_size", 8, "Did you mean policy.learn.batch_size"),
        ("policy.learning_rate", 0.1, "Did you mean policy.learn.learning_rate"),
        ("policy.cdua", True, "Did you mean policy.cuda"),
        ("max_env_steps", 10, "Did you mean max_env_step"),
        ("reward_modle.type", "gail", "Did you mean reward_model"),
        ("policy.learn", 3, "policy.learn must be a dict"),
        ("policy.cuda", "yes", "must be True or False"),
        ("policy.nstep", 2.5, "must be a whole number"),
        ("policy.nstep", True, "must be a whole number"),
        ("policy.learn.learning_rate", float("nan"), "must be a number"),
        ("policy.executor", "jit", "'auto' or 'eager' or 'native' or 'cuda_graph'"),
        ("policy.executor", "cuda_graph", "needs a GPU"),
        ("policy.model.encoder_hidden_size_list", [8, 0], "at least 1"),
        ("policy.model.activation", "softsine", "policy.model.activation must be"),
        ("policy.learn.learning_rate", float("inf"), "must be a number"),
        ("policy.type", "ppo", "policy.type is 'ppo' in the main config"),
        ("policy.collect.unroll_len", 4, "only 1 is supported"),
        ("policy.model.obs_shape", 5, "policy.model.obs_shape is 5, but the env Counter-v0"),
        ("policy.model.action_shape", 3, "policy.model.action_shape is 3, but the env Counter-v0"),
        ("env.env_id", "CartPol-v1", "env.env_id is 'CartPol-v1'.*CartPole"),
        ("env.env_id", "Pendulum-v1", "policy.type needs Discrete actions"),
        ("env.env_kwargs.colour", "red", "Counter-v0 cannot be made.*colour"),
        ("env.wrappers", ["NoSuchWrapper"], "env.wrappers.0"),
        ("reward_model.type", "gale", "reward_model.type is 'gale'.*gail"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(key, value, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline(pair(settings={key: value}), max_train_iter=1)
    assert not list(Path().iterdir())


def test_an_unknown_type_lists_those_we_have():
    with pytest.raises(InputError, match=r"policy.type is 'a3c'.*a2c, bc, c51"):
        bind_experiment(pair("a3c"))


def test_notes_and_keys_that_cannot_change_a_result_are_let_through(caplog):
    notes = {"policy.learn.my_note": "[bold]", "_sweep": dict(trial=3)}
    bind_experiment(pair("bc", settings=notes | {"policy.eval.evaluator.multi_gpu": False}))
    assert caplog.messages == ["These settings have no effect here: policy.eval.evaluator.multi_gpu."]


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("dqn", "policy.gamma", 0.5, "Did you mean policy.discount_factor"),
        ("sac", "policy.gamma", 0.5, "Did you mean policy.learn.discount_factor"),
        ("dqn", "gamma", 0.5, "gamma is not a setting of ding"),
        ("dqn", "policy.learn.lr", 0.5, "Did you mean policy.learn.learning_rate"),
        ("td3", "policy.learn.learning_rate", 0.5, "learning_rate_actor and policy.learn.learning_rate_critic"),
        ("dqn", "policy.model.dropout", 0.1, "policy.model.dropout is not a setting of 'dqn'"),
        ("dqn", "policy.learn.betas", [0.5, 0.9], "policy.learn.betas is not a setting"),
        ("dqn", "policy.learn.weight_decay", 0.1, "only 0 is supported"),
        ("dqn", "policy.collect.unroll_len", 4, "only 1 is supported"),
        ("dqn", "policy.other.replay_buffer.max_staleness", 4, "only inf is supported"),
        ("dqn", "policy.learn.target_theta", 0, "target_theta must be a number above 0"),
        ("dqn", "env.frame_stack", 4, "env.frame_stack is not a setting of 'gymnasium'"),
        ("r2d2", "policy.model.lstm_type", "gru", "only 'normal' or 'pytorch' is supported"),
        ("r2d2", "policy.collect.unroll_len", 40, "must be burnin_step plus learn_unroll_len"),
        ("impala", "policy.learn.optim", "rmsprop", "only 'adam' is supported"),
        ("ppo", "policy.collect.data_path", "steps.npz", "policy.collect.data_path is not a setting of 'ppo'"),
        ("sac", "policy.learn.value_network", True, "only False is supported"),
        ("iql", "policy.learn.auto_alpha", True, "only False is supported"),
        ("ppo", "policy.priority", True, "only False is supported"),
        ("ppo", "policy.learn.update_per_collect", 5, "only 1 is supported"),
        ("ppo", "policy.learn.kl_beta", 0.1, "needs a reference policy"),
        ("ppo_offpolicy", "policy.nstep_return", True, "only False is supported"),
        ("pg", "policy.collect.n_episode", 3, "Give the steps of a round in that key alone"),
    ],
)
def test_a_setting_that_would_not_be_used_is_an_error(name, key, value, message):
    with pytest.raises(InputError, match=message):
        bind_experiment(pair(name, settings={key: value}))


def bare(name, settings):
    """With no other key of the policy's, on CartPole-v0."""
    main = {}
    for key, value in settings.items():
        set_key(main, key, value)
    return bind_experiment((main, dict(env=dict(type="cartpole"), policy=dict(type=name))))


def test_an_env_type_that_is_one_env_refuses_the_id_of_another():
    assert bare("dqn", {"env.env_id": "CartPole-v0"}).env.name == "CartPole-v0"
    with pytest.raises(InputError, match="only 'CartPole-v0' is supported"):
        bare("dqn", {"env.env_id": "CartPole-v1"})


@pytest.mark.parametrize("name", AGENTS)
def test_the_discount_counts_at_any_depth_and_two_must_agree(name):
    keys = [f"policy.{part}discount_factor" for part in ("", "learn.", "collect.")]
    assert [bare(name, {key: 0.25}).policy.discount_factor for key in keys] == [0.25] * 3
    with pytest.raises(InputError, match="another name for"):
        bare(name, dict(zip(keys, (0.25, 0.5, 0.25), strict=True)))


@pytest.mark.parametrize(
    ("name", "settings", "field", "value"),
    [
        ("dqn", {"policy.learn.target_theta": 0.25}, "target_update_freq", 4),
        ("dqn", {"policy.learn.target_theta": 0.25, "policy.learn.target_update_freq": 7}, "target_update_freq", 7),
        ("r2d2", {"policy.learn.target_update_freq": 4}, "target_theta", 0.25),
        (
            "ppo_offpolicy",
            {"policy.learn.epoch_per_collect": 3, "policy.collect.n_sample": 128},
            "update_per_collect",
            6,
        ),
        ("pg", {"policy.collect.n_episode": 3}, "n_sample", 600),
        ("impala", {"policy.collect.gae_lambda": 0.25}, "gae_lambda", 0.25),
        ("dqn", {"policy.other.replay_buffer.priority": True}, "priority", True),
    ],
)
def test_a_key_that_another_policy_has_sets_the_one_that_does_its_job(name, settings, field, value):
    assert getattr(bare(name, settings).policy, field) == value


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("a2c", "policy.learn.betas", (0.0, 0.99)),
        ("a2c", "policy.learn.eps", 0.1),
        ("a2c", "policy.learn.epoch_per_collect", 2),
        ("discrete_sac", "policy.other.eps", dict(start=1, end=1)),
    ],
)
def test_a_key_changes_the_weights(name, key, value):
    plain, changed = (serial_pipeline(pair(name, "Line-v0", keys), max_env_step=128) for keys in ({}, {key: value}))
    assert not torch.equal(weights(plain), weights(changed))


@pytest.mark.parametrize(
    ("name", "settings", "updates"),
    [
        ("sac", {}, 8),
        ("td3", {"policy.collect.n_sample": 400}, 100),
        ("sac", {"reward_model.update_per_collect": 24}, 3),
        ("sac", {"policy.learn.update_per_collect": 1}, 1),
        ("sac", {"reward_model.type": "pwil"}, 1),
        ("ppo_offpolicy", {}, 5),
    ],
)
def test_by_default_a_policy_keeps_up_with_its_discriminator(name, settings, updates):
    Path("expert.npz").touch()
    reward = {"reward_model": dict(type="gail", expert_data_path="expert.npz")}
    assert bare(name, reward | settings).policy.update_per_collect == updates


def test_the_callers_config_is_not_changed():
    config = pair(settings={"env.wrappers": [dict(type="TimeLimit", max_episode_steps=2)]})
    before = copy.deepcopy(config)
    serial_pipeline(config, max_train_iter=1)
    assert config == before


@pytest.mark.parametrize("name", AGENTS)
def test_the_saved_config_binds_to_the_same_settings(name):
    settings = {"policy.model.activation": nn.LeakyReLU(0.3), "max_env_step": 1e3, "env.stop_value": float("inf")}
    experiment = bind_experiment(pair(name, settings=settings))
    Path("saved.py").write_text(as_source(*experiment.as_pair()))
    again = bind_experiment("saved.py")
    assert again.as_pair() == experiment.as_pair()
    assert (again.policy.activation.negative_slope, again.run.max_env_step) == (0.3, 1000)


@pytest.mark.parametrize(
    "path", sorted([*ROOT.glob("configs/*.py"), *ROOT.glob("dizoo/**/*_config.py")]), ids=lambda p: p.stem
)
def test_shipped_configs_bind_without_a_warning_and_hold_a_budget(path, caplog):
    if path.stem.startswith("fetch_"):
        pytest.importorskip("gymnasium_robotics", reason="the `dev` extra leaves out `robotics`")
    Path("expert.npz").touch()
    given = load_pair(path)
    run = bind_experiment(given).run
    assert min(run.max_env_step, run.max_train_iter) <= 10_000_000
    assert not caplog.text


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == render(), "Run: python -m ding.cli.reference > docs/config.md"


@pytest.mark.parametrize("name", AGENTS)
def test_a_mixin_does_not_undo_the_keys_and_defaults_of_another(name):
    """Dataclasses let a base's inherited fields win over those that a later base declares."""
    section = POLICY_REGISTRY[name].Config
    for field in dataclasses.fields(section):
        owner = next(base for base in section.__mro__ if field.name in vars(base).get("__annotations__", {}))
        assert field is owner.__dataclass_fields__[field.name]


def test_iql_leaves_advantages_in_the_units_of_the_reward():
    assert not bare("iql", {}).policy.adv_norm


@pytest.mark.parametrize(("env", "count"), [("Line-v0", 1), ("dizoo.toy:Catch-v0", 0)])
def test_an_image_encoders_widths_are_unused_without_images(env, count):
    experiment = bind_experiment(pair("discrete_sac", env, {"policy.model.encoder_hidden_size_list": [4, 4, 4, 8]}))
    assert len(experiment.policy.unused(experiment.env.probe())) == count
