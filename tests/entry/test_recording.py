"""Recording demonstrations, looking at them, and giving them to a run without a file."""

import re
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
from click.testing import CliRunner

from ding import entry
from ding.cli.main import main
from ding.config import read_config
from ding.config.files import as_source
from ding.data import load_demos
from ding.entry import record_demos
from ding.utils import InputError
from tests.helpers import ROOT, built, mean_return, pair, result, weights


def balance(obs):
    return int(obs[2] + obs[3] > 0)


def ding(*arguments):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False)


def require_replays(demos, env_id, seed):
    env = gym.make(env_id)
    for episode in range(demos.episode[-1] + 1):
        rows = np.flatnonzero(demos.episode == episode)
        assert np.array_equal(env.reset(seed=seed + episode)[0], demos.obs[rows[0]])
        for row in rows:
            outcome = demos.next_obs[row], demos.reward[row], demos.terminated[row], demos.truncated[row]
            np.testing.assert_equal(env.step(demos.action[row])[:4], outcome)


@pytest.mark.parametrize("env", ["CartPole-v1", lambda: gym.make("CartPole-v1"), gym.make("CartPole-v1")])
def test_a_functions_recording_replays_on_the_env(env):
    demos = record_demos(env, lambda obs: torch.tensor([obs[2] > 0]), 3, "expert.npz", seed=5)
    assert len(demos.episode_returns) == 3
    require_replays(load_demos("expert.npz"), "CartPole-v1", 5)


def test_a_policy_with_memory_keeps_it_through_an_episode():
    policy = entry.serial_pipeline(pair("rnn_sac", "Pendulum-v1", {"policy.executor": "eager"}), max_train_iter=0)
    demos = record_demos("Pendulum-v1", policy, 2, seed=10_000)
    assert demos.episode_returns.mean() == pytest.approx(mean_return(policy, "Pendulum-v1", 2))


def test_an_env_that_reuses_its_array_and_a_tuple_of_observations():
    buffer = np.zeros(4, np.float32)

    def in_place(obs):
        buffer[:] = obs
        return buffer

    env = gym.make("CartPole-v1")
    require_replays(
        record_demos(gym.wrappers.TransformObservation(env, in_place, None), lambda _: 0, 1), "CartPole-v1", 0
    )
    assert record_demos("Blackjack-v1", lambda _: 0, 2).obs.dtype.names == ("0", "1", "2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("CartPole-v1", lambda _: 2, 1), r"act returned 2, but the env acts in Discrete\(2\)"),
        (("CartPole-v1", lambda _: 0.7, 1), "act returned 0.7"),
        (("Pendulum-v1", lambda _: ([0.0], None), 1), "act returned"),
        (("CartPole-v1", "expert", 1), "act must be"),
        (("CartPole-v1", balance, 0), "episodes must be"),
        (("Nothing-v0", balance, 1), "Nothing-v0 cannot be made"),
        (("dizoo.toy:Catch-v0", balance, 1, "frames.csv"), "frames.csv would be a table"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        record_demos(*arguments)


def test_an_interrupted_recording_keeps_its_whole_episodes():
    actions = iter([0] * 25)
    with pytest.raises(StopIteration):
        record_demos("CartPole-v1", lambda _: next(actions), 9, "expert.npz")
    assert len(load_demos("expert.npz").episode_returns) == 2
    actions = iter([0] * 15)
    with pytest.raises(StopIteration):
        record_demos("CartPole-v1", lambda _: next(actions), 9, "expert.npz")
    assert [len(load_demos(name).episode_returns) for name in ("expert.npz", "expert.partial.npz")] == [2, 1]


def test_a_policy_trained_under_act_scale_is_recorded_in_the_envs_units():
    policy = built("sac", "Pendulum-v1", {"env.act_scale": True})[0]
    demos = record_demos("Pendulum-v1", policy, 1)
    chosen = [policy.compute_single_action(obs)[0] for obs in demos.obs[:20]]
    np.testing.assert_allclose(demos.action[:20], 2 * np.array(chosen), rtol=1e-5)
    require_replays(demos, "Pendulum-v1", 0)
    with pytest.raises(InputError, match="The policy acts in Box"):
        record_demos(gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), 0, 1), built("sac", "Pendulum-v1")[0], 1)


TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


def require_taxis_masks(demos):
    legal = gym.make(TAXI).unwrapped.action_mask
    assert np.array_equal(demos.action_mask, [legal(obs) for obs in demos.obs.ravel().astype(int)])
    inner = ~(demos.terminated | demos.truncated)
    assert np.array_equal(
        demos.next_action_mask[inner], [legal(obs) for obs in demos.next_obs[inner].ravel().astype(int)]
    )


@pytest.mark.parametrize("name", ["a.npz", "a.pkl", "a.csv", "a.hdf5", "a.parquet"])
def test_masks_are_recorded_and_saved(name):
    record_demos(gym.make(TAXI, max_episode_steps=9), lambda obs: obs % 4, 2, name)
    require_taxis_masks(load_demos(name))


def test_collected_masks_reach_the_experts_share_of_a_batch():
    config = pair("dqn", TAXI, {"policy.executor": "eager"})
    entry.collect_demo_data(config, 0, 40, "a.pkl", state_dict=built("dqn", TAXI)[0].parts(False).state_dict())
    require_taxis_masks(demos := load_demos("a.pkl"))
    settings = {"policy.executor": "eager", "policy.collect.data_path": "a.pkl", "policy.collect.dataset_share": 1}
    with entry.Trainer(pair("dqfd", TAXI, settings)) as trainer:
        trainer.step()
        (window,) = trainer._job.feed.replay.draws()
    assert np.array_equal(
        window["obs_mask"][0], [demos.action_mask[demos.obs.ravel() == obs][0] for obs in window["obs"][0].numpy()]
    )
    replace(demos, action_mask=None, next_action_mask=None).save("a.pkl")
    with pytest.raises(InputError, match="the recorded steps hold none"):
        entry.serial_pipeline(pair("dqfd", TAXI, settings | {"exp_name": "other"}), max_train_iter=4)


@pytest.mark.parametrize("key", ["is_success", "success"])
def test_each_episodes_success_is_recorded(key):
    class Judged(gym.Wrapper):
        def step(self, action):
            *outcome, _ = self.env.step(action)
            return *outcome, {key: outcome[0][2] > 0}

    demos = record_demos(Judged(gym.make("CartPole-v1")), lambda obs: int(obs[2] < 0), 6, "a.csv")
    expected = (demos.next_obs[demos.terminated, 2] > 0).tolist()
    assert load_demos("a.csv").success.tolist() == demos.subsample(3).success.tolist() == expected
    assert len(set(expected)) == 2


@pytest.mark.exhaustive
def test_the_docs_go_from_a_stable_baselines_model_to_an_imitating_policy(monkeypatch):
    library = pytest.importorskip("stable_baselines3")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/demonstrations.md").read_text(), re.S)
    source = next(block for block in blocks if "PPO.load" in block)
    model = library.PPO("MlpPolicy", "CartPole-v1", policy_kwargs=dict(net_arch=[]), device="cpu")
    model.policy.action_net.weight.data = torch.tensor([[0.0, 0, -1, -1], [0, 0, 1, 1]])
    model.save("ppo_cartpole")
    quick = {"policy.warm_start.updates": 400, "policy.executor": "eager", "env.n_evaluator_episode": 2}
    imitate = entry.imitate
    monkeypatch.setattr(
        entry, "imitate", lambda *given: imitate(*given, max_env_step=80, settings=quick), raising=False
    )
    exec(source, names := {})
    assert np.array_equal(names["demos"].action, [balance(obs) for obs in names["demos"].obs])
    assert mean_return(names["policy"], "CartPole-v1", 3) > 200  # random play gets 22


def test_demos_in_a_config_are_saved_with_the_run_and_give_the_weights_of_their_file():
    demos = record_demos("CartPole-v1", lambda obs: int(obs[2] > 0), 2, "expert.npz")

    def config(given, **more):
        settings = {"reward_model": dict(type="gail", expert_data_path=given), "policy.executor": "eager"}
        return pair("dqn", "CartPole-v1", settings | more)

    from_file = entry.serial_pipeline(config("expert.npz", exp_name="file"), max_train_iter=6)
    entry.serial_pipeline(config(demos), max_train_iter=3)
    saved, create = read_config("run/total_config.py")
    assert len(load_demos(saved.reward_model.expert_data_path)) == len(demos)
    saved.policy.learn.resume_training, saved.max_train_iter = True, 6
    assert torch.equal(weights(entry.serial_pipeline((saved, create))), weights(from_file))


def test_cloning_takes_a_list_and_columns():
    demos = record_demos("CartPole-v1", lambda obs: int(obs[2] > 0), 1)
    np.savez("mine.npz", seen=demos.obs, pushed=demos.action)
    settings = {"policy.columns": {"obs": "seen", "action": "pushed"}, "policy.executor": "eager"}
    entry.serial_pipeline_bc(pair("bc", "CartPole-v1", settings), 0, ["mine.npz", demos], max_iter=2)
    assert read_config("run/total_config.py")[0].policy.collect.data_path[0] == "mine.npz"
    reward = dict(type="pwil", expert_data_path=["mine.npz"] * 2, columns={"obs": "seen", "action": "pushed"})
    assert len(built("dqn", "CartPole-v1", {"reward_model": reward})[1].terms[0].model.demos) == 2 * len(demos)


def test_collect_writes_the_format_that_its_name_says():
    Path("c.py").write_text(as_source(*pair("dqn", "CartPole-v1")))
    ding("-c", "c.py", "--train-iter", "0")
    for name in ("e.csv", "e.npz"):
        ding("-m", "collect", "--load-path", "run/ckpt/iteration_0.pth.tar", "--count", "50", "--output", name)
    assert Path("e.csv").read_text().startswith("obs_0,obs_1,obs_2,obs_3,action,")
    table, arrays = load_demos("e.csv"), load_demos("e.npz")
    assert np.array_equal(table.obs.astype(np.float32), arrays.obs)
    assert np.array_equal(table.episode, arrays.episode)
    assert result()["train_iter"] == 0


def test_inspect_describes_checks_and_draws():
    demos = record_demos("Pendulum-v1", lambda _: [3.0], 2)
    np.savez("$mine_.npz", seen=demos.obs, action=demos.action, reward=demos.reward, done=demos.truncated)
    arguments = "-m", "inspect", "$mine_.npz", "--columns", '{"obs": "seen"}'
    done = ding(*arguments, "-e", "Pendulum-v1")
    assert f"2 whole episodes, 400 steps, mean return {demos.episode_returns.mean():.1f}" in done.stdout
    assert "0 terminated, 2 truncated" in done.stdout and "They fit the env Pendulum-v1" in done.stdout
    assert Path("$mine__inspect.png").read_bytes().startswith(b"\x89PNG")
    done = ding(*arguments, "-e", "CartPole-v1", "--output", "look.svg")
    assert (done.exit_code, "does not fit the env CartPole-v1" in done.stderr) == (2, True)
    assert "obs[2]" in Path("look.svg").read_text()
    assert "--env-step does not go with -m inspect" in ding(*arguments, "--env-step", "5").stderr


@pytest.fixture
def keyboard(monkeypatch):
    """Posts the scripted events, one list after each frame."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    frames, get = [], pygame.event.get

    def scripted():
        for kind, key in frames.pop(0) if frames else ():
            pygame.event.post(pygame.event.Event(kind, key=key))
        return get()

    monkeypatch.setattr(pygame.event, "get", scripted)
    return frames


def test_play_records_the_keys_that_are_held(keyboard):
    down, up, left, right = pygame.KEYDOWN, pygame.KEYUP, pygame.K_LEFT, pygame.K_RIGHT
    keyboard += [[], [(down, left)], [], [(up, left)], [], [], [(down, right)]]
    arguments = [
        "-m",
        "play",
        "-e",
        "CartPole-v1",
        "--output",
        "mine.npz",
        "--episodes",
        "2",
        "-s",
        "3",
        "--fps",
        "1000",
    ]
    assert ding(*arguments).exit_code == 0
    demos = load_demos("mine.npz")
    assert demos.action.tolist() == [0, 0] + [1] * (len(demos) - 2)  # with no key held, the env waited
    assert len(demos.episode_returns) == 2
    require_replays(demos, "CartPole-v1", 3)
    assert "is not written over" in ding(*arguments).stderr


def test_play_ends_at_escape_and_keeps_whole_episodes(keyboard):
    keyboard += [[], [], [(pygame.KEYDOWN, pygame.K_SPACE)], *[[]] * 12, [(pygame.KEYDOWN, pygame.K_ESCAPE)]]
    arguments = ["-m", "play", "-e", "CartPole-v1", "--output", "mine.csv", "--fps", "1000", "--keys"]
    assert "--keys gives 2 for 'a'" in ding(*arguments, '{"a": 2}').stderr
    assert "--keys names 'spcae'" in ding(*arguments, '{"spcae": 1}').stderr
    ding(*arguments, '{"space": 1, "none": 0}')
    demos = load_demos("mine.csv")
    assert (demos.action[:3, 0].tolist(), len(demos.episode_returns), demos.terminated[-1]) == ([0, 0, 1], 1, True)


def test_play_gives_each_axis_of_a_box_two_keys(keyboard):
    keyboard += [
        [],
        [(pygame.KEYDOWN, pygame.K_LEFT)],
        [(pygame.KEYUP, pygame.K_LEFT), (pygame.KEYDOWN, pygame.K_RIGHT)],
    ]
    gym.register("ShortPendulum-v0", gym.spec("Pendulum-v1").entry_point, max_episode_steps=4)
    ding(*["-m", "play", "-e", "ShortPendulum-v0", "--output", "mine.npz", "--episodes", "1", "--fps", "1000"])
    assert load_demos("mine.npz").action.tolist() == [[0], [-2], [2], [2]]


def test_play_takes_an_envs_own_keys(keyboard):
    keyboard += [[], [(pygame.KEYDOWN, pygame.K_RIGHT)]]
    gym.register("ShortCar-v0", gym.spec("MountainCar-v0").entry_point, max_episode_steps=3)
    ding("-m", "play", "-e", "ShortCar-v0", "--output", "mine.npz", "--episodes", "1", "--fps", "1000")
    assert load_demos("mine.npz").action.tolist() == [1, 2, 2]
