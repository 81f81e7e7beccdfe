"""What DI-engine's scripts call, load and look for."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding.builder.experiment import bind_experiment
from ding.cli.main import main
from ding.config import compile_config, read_config
from ding.data import load_demos
from ding.entry import (
    collect_demo_data,
    episode_to_transitions,
    episode_to_transitions_filter,
    eval,
    load_policy,
    serial_pipeline,
)
from ding.envs import DingEnvWrapper
from ding.utils import InputError
from tests.helpers import (
    ROOT,
    at_random,
    built,
    eager_unless,
    family_cases,
    fast,
    mean_return,
    pair,
    play,
    result,
    toward,
    weights,
)

CARTPOLE_DQN = str(ROOT / "dizoo/classic_control/cartpole/config/cartpole_dqn_config.py")


def transitions(policy, env, count):
    found, obs = [], env.reset()
    for _ in range(count):
        output = policy.collect_mode.forward({3: torch.as_tensor(obs)}, eps=0.5 * (not policy.stochastic))[3]
        timestep = env.step(output["action"].numpy())
        found.append(policy.collect_mode.process_transition(torch.as_tensor(obs), output, timestep))
        obs = timestep.obs
        if timestep.done:
            obs = env.reset()
            policy.collect_mode.reset([3])
    return found


@pytest.mark.parametrize(("name", "continuous"), family_cases(reinforcing=True))
def test_a_loop_over_the_modes_learns(name, continuous):
    policy, _ = built(name, "Match-v0", fast(name) | eager_unless(name == "dqn"), continuous=continuous)
    env = DingEnvWrapper(gym.make("Match-v0", continuous=continuous))
    env.seed(0)
    while policy.runtime.clock.train_iter < 240:
        samples = policy.collect_mode.get_train_sample(transitions(policy, env, 24))
        for _ in range(4):
            scalars = policy.learn_mode.forward(samples)
    assert isinstance(scalars, list) == (name in ("ppo", "a2c", "pg"))
    assert mean_return(policy, "Match-v0", 40, continuous=continuous) > 0.85
    output = policy.eval_mode.forward({"a": torch.tensor(5)})["a"]
    assert ("logit" in output) == (name != "sequence_rl")
    np.testing.assert_allclose(
        output["action"].squeeze(0 if not continuous else ()), policy.compute_single_action(5)[0], rtol=1e-5
    )


def test_n_step_samples_and_their_targets():
    """Episodes of 4 steps that pay 1 and terminate; gamma 0.5."""
    policy, _ = built(settings={"policy.nstep": 3, "policy.discount_factor": 0.5})
    samples = policy.collect_mode.get_train_sample(
        transitions(policy, DingEnvWrapper(gym.make("Counter-v0", length=4, ending="terminated")), 5)
    )
    assert [sample["reward"].tolist() for sample in samples] == [[1, 1, 1], [1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 0]]
    assert [(sample["value_gamma"], sample["done"]) for sample in samples] == [
        (0.125, False),
        (0.125, True),
        (0.25, True),
        (0.5, True),
        (0.5, False),
    ]
    assert samples[0]["action"].shape == (1,)
    scalars = policy.learn_mode.forward(samples[1:4])
    assert scalars["target_q_value"] == pytest.approx((1.75 + 1.5 + 1) / 3)
    assert (len(scalars["priority"]), scalars["cur_lr"]) == (3, pytest.approx(1e-3))
    assert policy.learn_mode.get_attribute("batch_size") == 16


@pytest.mark.parametrize(
    ("file", "env", "policy", "model", "floor"),
    [
        ("cartpole_dqn", dict(type="cartpole"), "dqn", {}, 190),
        (
            "pendulum_sac",
            dict(type="pendulum"),
            "sac",
            dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
            -250,
        ),
    ],
)
def test_di_engines_own_checkpoints_evaluate_record_and_start_a_run(file, env, policy, model, floor, public_demos):
    path = public_demos / "di-engine" / f"{file}_ckpt_best.pth.tar"
    settings = dict(exp_name="run", env=dict(act_scale=True, n_evaluator_episode=20), policy=dict(model=model))
    config = settings, dict(env=env, policy=dict(type=policy))
    assert eval(config, load_path=path) >= floor
    collect_demo_data(config, 0, 3200, "expert.npz", state_dict_path=path)
    assert load_demos("expert.npz").episode_returns.mean() >= floor
    settings["policy"]["learn"] = dict(learner=dict(hook=dict(load_ckpt_before_run=path)))
    serial_pipeline(config, max_env_step=0)
    assert result()["eval_value"] >= floor


@pytest.mark.parametrize("continuous", [False, True])
def test_a_ppo_checkpoint_under_di_engines_names_gives_its_outputs(continuous):
    head = ["actor_head.main.0", "actor_head.mu"] if continuous else ["actor_head.Q.0.0", "actor_head.Q.1.0"]
    shapes = {
        "encoder.init": (8, 2),
        "encoder.main.0": (6, 8),
        "critic_head.main.0": (64, 6),
        "critic_head.last": (1, 64),
    }
    shapes |= {head[0]: (64, 6), head[1]: (1 if continuous else 2, 64)}
    state = {"actor_head.log_sigma_param": torch.full((1, 1), -2.0)} if continuous else {}
    for name, shape in shapes.items():
        state |= {f"{name}.weight": torch.randn(shape) / 4, f"{name}.bias": torch.randn(shape[0]) / 4}
    state |= {"actor.0.init.weight": state["encoder.init.weight"]}

    def through(names):
        hidden = torch.tensor([1.0, 2.0])
        for name in names:
            output = state[f"{name}.weight"] @ hidden + state[f"{name}.bias"]
            hidden = output.relu()
        return output

    policy, _ = built("ppo", settings={"policy.model.encoder_hidden_size_list": [8, 6]}, continuous=continuous)
    policy.eval_mode.load_state_dict({"model": state})
    output = policy.eval_mode.forward({0: torch.tensor([1.0, 2.0])})[0]
    logit = through(["encoder.init", "encoder.main.0", *head])
    torch.testing.assert_close(
        output["logit"], dict(mu=logit, sigma=torch.tensor([-2.0]).exp()) if continuous else logit
    )
    torch.testing.assert_close(output["value"], through(list(shapes)[:4]))
    with pytest.raises(InputError, match="has 4 tensors for encoder, not 2"):
        built("ppo", continuous=continuous)[0].eval_mode.load_state_dict({"model": state})


def test_the_kl_penalty_keeps_ppo_near_its_reference():
    torch.save(built("ppo", "Match-v0")[0].eval_mode.state_dict(), "uniform.pth")
    settings = {**fast("ppo"), "policy.learn.kl_type": "k3", "policy.learn.pretrained_model_path": "uniform.pth"}
    free, held = (
        serial_pipeline(pair("ppo", "Match-v0", {**settings, "policy.learn.kl_beta": beta}), max_train_iter=100)
        for beta in (0, 20)
    )
    assert free.log_prob(torch.tensor([5]), torch.tensor([-1])).exp() > 0.95
    assert held.log_prob(torch.tensor([5]), torch.tensor([-1])).exp() < 0.7


def test_a_run_leaves_the_files_that_scripts_look_for():
    subprocess.run(["git", "init", "-q"], check=True)
    config = pair()
    serial_pipeline(config, max_env_step=64)
    collect_demo_data(config, 0, 4, "expert.pkl", state_dict_path="run/ckpt/ckpt_best.pth.tar")
    eval(config, load_path="run/ckpt/iteration_0.pth.tar")
    logs = [f"log/{name}/{name}_logger.txt" for name in ("learner", "collector", "evaluator", "buffer")]
    configs = [f"{name}_config.py" for name in ("total", "formatted_total", "eval", "collect_demo_data")]
    assert all(Path("run", name).stat().st_size for name in (*logs, *configs, "result.pkl"))
    assert all(Path("run", name).exists() for name in ("git_log.txt", "git_diff.txt"))
    (events,) = Path("run/log/serial").iterdir()
    tags = [
        b"evaluator_step/reward_mean",
        b"evaluator_iter/reward_max",
        b"learner_iter/total_loss_avg",
        b"collector_step/reward_mean",
    ]
    assert all(tag in events.read_bytes() for tag in tags)


def test_compile_config_fills_in_defaults_and_its_result_trains_the_same():
    main_config, create = pair()
    full = compile_config(main_config, seed=4, auto=True, create_cfg=create)
    assert (full.seed, full.policy.type, full.policy.learn.batch_size, full.policy.other.eps.start) == (
        4,
        "dqn",
        16,
        0.95,
    )
    runs = ((main_config, 4), (full, None))
    assert torch.equal(*(weights(serial_pipeline((tree, create), seed, max_train_iter=3)) for tree, seed in runs))


def test_episodes_become_n_step_transitions_that_still_load():
    demos = play("CartPole-v1", at_random, 6)
    demos.save("episodes.pkl")
    episode_to_transitions("episodes.pkl", "all.pkl", 3)
    steps = pickle.loads(Path("all.pkl").read_bytes())
    assert (steps[0]["reward"].tolist(), steps[-2]["reward"].tolist(), steps[-3]["done"]) == (
        [1, 1, 1],
        [1, 1, 0],
        True,
    )
    np.testing.assert_array_equal(steps[0]["next_obs"], demos.obs[3])
    np.testing.assert_array_equal(load_demos("all.pkl").next_obs, demos.next_obs)
    np.testing.assert_array_equal(load_demos("all.pkl").episode_returns, demos.episode_returns)
    episode_to_transitions_filter("episodes.pkl", "best.pkl", 1, demos.episode_returns.max())
    assert set(load_demos("best.pkl").episode_returns) == {demos.episode_returns.max()}


def test_data_type_hdf5_records_hdf5():
    config = pair("dqn", "Views-v0", {"policy.collect.data_type": "hdf5"}, view="dict")
    collect_demo_data(
        config, 0, 6, "expert.pkl", state_dict=built("dqn", "Views-v0", view="dict")[0].eval_mode.state_dict()
    )
    assert Path("expert_demos.hdf5").read_bytes().startswith(b"\x89HDF")
    assert load_demos("expert_demos.hdf5").obs["b"].tolist() == [[0.5, -0.5]] * 6


@pytest.mark.parametrize("has_imageio", [True, False])
def test_eval_records_a_video_of_each_episode_or_warns(has_imageio, monkeypatch, caplog):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    config, state = pair("dqn", "CartPole-v1"), built("dqn", "CartPole-v1")[0].eval_mode.state_dict()
    if not has_imageio:
        monkeypatch.setitem(sys.modules, "imageio.v2", None)
    assert eval(config, state_dict=state, replay_path="films") == eval(config, state_dict=state)
    assert sorted(path.name for path in Path().glob("films/*")) == ["episode_0.mp4", "episode_1.mp4"] * has_imageio
    assert ("No video is recorded" in caplog.text) != has_imageio


def test_the_flags_of_shell_scripts():
    def run(*flags, answer=""):
        done = CliRunner().invoke(main, [*flags, "--set", "env.n_evaluator_episode=1"], input=answer)
        assert done.exit_code == 0, done.output
        return done.output

    assert "update" in run(
        "-m", "serial", "-e", "cartpole", "-p", "dqn", "--train-iter", "5", "--exp-name", "expert", "--profile"
    )
    assert "r2d2" in run("-q", "policy")
    gail = "reward_model={'expert_model_path': 'expert/ckpt/ckpt_best.pth.tar', 'collect_count': 50}"
    for name, mode in (("asked", ["-m", "serial_gail"]), ("implied", [])):
        run(*mode, "-c", CARTPOLE_DQN, "--set", gail, "--exp-name", name, "--train-iter", "5", answer=CARTPOLE_DQN)
        assert (len(load_demos(name)), result(name)["train_iter"]) == (50, 5)


@pytest.mark.parametrize(
    ("kind", "keys", "shape"),
    [
        ("acrobot", {}, (6,)),
        ("mountain_car", {}, (2,)),
        ("lunarlander", dict(env_id="LunarLanderContinuous-v2", act_scale=True), (8,)),
        ("bipedalwalker", dict(rew_clip=True), (24,)),
        ("carracing", dict(env_id="CarRacing-v2"), (96, 96, 3)),
        ("mujoco", dict(env_id="Ant-v3", norm_reward=dict(use_norm=True), delay_reward_step=2), (111,)),
        ("minigrid", dict(env_id="MiniGrid-Empty-5x5-v0", max_step=9, move_bonus=True), (2835,)),
        ("atari", dict(env_id="PongNoFrameskip-v4"), (4, 84, 84)),
    ],
)
def test_each_env_type_has_di_engines_observations(kind, keys, shape, caplog):
    config = bind_experiment((dict(env=keys), dict(env=dict(type=kind), policy=dict(type="ppo")))).env
    assert config.probe().observation_space.shape == shape
    with config.make("train") as env:
        env.reset(seed=0)
        assert env.step(env.action_space.sample())[0].shape == shape
    assert caplog.text.count("has retired") == keys.get("env_id", "").endswith(("v2", "v3"))


def test_atari_ends_at_a_lost_life_in_training_alone():
    config = bind_experiment(
        (dict(env=dict(env_id="BreakoutNoFrameskip-v4")), dict(env=dict(type="atari"), policy=dict(type="dqn")))
    ).env
    for role, lives in (("train", 4), ("evaluate", 0)):
        env, ended = config.make(role), False
        env.reset(seed=0)
        while not ended:
            *_, ended, _, info = env.step(0)
        assert info["lives"] == lives
        assert env.reset(seed=1)[1]["lives"] == (lives or 5)


@pytest.mark.parametrize(
    ("kind", "module", "extra"), [("minigrid", "minigrid", "minigrid"), ("atari", "ale_py", "atari")]
)
def test_a_missing_simulator_names_its_extra(kind, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    env_id = "PongNoFrameskip-v4" if kind == "atari" else "MiniGrid-Empty-5x5-v0"
    with pytest.raises(InputError, match=rf"ding-rl\[{extra}\]"):
        serial_pipeline((dict(env=dict(env_id=env_id)), dict(env=dict(type=kind), policy=dict(type="dqn"))))


WIDE_PPO = dict(encoder_hidden_size_list=[64, 64, 128], actor_head_hidden_size=128, critic_head_hidden_size=128)
COMPANIONS = {  # the networks of DI-engine's configs that load these experts
    "cartpole_ppo": WIDE_PPO,
    "cartpole_ppo_offpolicy": WIDE_PPO,
    "cartpole_qrdqn": dict(encoder_hidden_size_list=[128, 128, 64], num_quantiles=64),
    "pendulum_sac": dict(actor_head_hidden_size=128, critic_head_hidden_size=128),
}


@pytest.mark.parametrize("name", COMPANIONS)
def test_an_expert_from_a_stock_config_is_recorded_by_di_engines_companion(name):
    stock, create = read_config(next(ROOT.glob(f"dizoo/**/{name}_config.py")))
    stock.env.evaluator_env_num = 0
    stock.policy.learn.learner.hook.save_ckpt_after_iter = 100
    serial_pipeline((stock, create), max_train_iter=0)
    companion = dict(policy=dict(model=COMPANIONS[name])), create
    collect_demo_data(companion, 0, 8, "steps.pkl", state_dict_path=f"{stock.exp_name}/ckpt/iteration_0.pth.tar")
    assert len(load_demos("steps.pkl")) == 8


def test_every_stock_config_has_the_sections_that_scripts_assign_into():
    for path in ROOT.glob("dizoo/**/*_config.py"):
        policy = read_config(path)[0].policy
        assert {"model", "collect", "eval"} <= policy.keys(), path
        assert policy.learn.learner.hook == {}, path


def test_discrete_cql_learns_as_many_quantiles_as_it_is_told_to_and_keeps_its_penalty():
    play("Line-v0", toward(1, noise=0), 5).save("steps.npz")
    offline = {"policy.online": False, "policy.collect.data_path": "steps.npz", "policy.model.num_quantiles": 5}
    gaps = []
    for weight in (0, 5):
        settings = offline | {"exp_name": f"run{weight}", "policy.learn.min_q_weight": weight}
        serial_pipeline(pair("discrete_cql", "Line-v0", settings), max_train_iter=60)
        output = load_policy(f"run{weight}/ckpt/iteration_60.pth.tar").eval_mode.forward({0: torch.zeros(1)})[0]
        assert output["q"].shape == (3, 5)
        gaps.append(output["logit"][2] - output["logit"][:2].max())
    assert gaps[1] > gaps[0] + 0.05


def test_the_modes_refuse_a_policy_that_acts_on_the_last_reward():
    policy, _ = built("rnn_sac", settings={"policy.model.policy_model.lstm_use_prev_reward": True})
    with pytest.raises(InputError, match="compute_single_action"):
        policy.eval_mode.forward({0: torch.zeros(2)})
