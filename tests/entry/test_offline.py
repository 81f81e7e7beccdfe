"""Runs that learn from a file of steps, with an env to be evaluated on or with none."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from ding.cli.main import main
from ding.config.files import as_source
from ding.data import Demos
from ding.data.demos.base import as_steps
from ding.data.replay.recorded import held_out_rows
from ding.entry import Trainer, eval, load_policy, serial_pipeline, serial_pipeline_offline
from ding.utils import InputError
from tests.helpers import at_random, fast, mainly, mean_return, pair, play, result, toward, weights
from tests.reward_model.helpers import section

pytestmark = pytest.mark.variants_too

OFFLINE = [("iql", True), ("td3_bc", True), ("cql", True), ("discrete_cql", False)]
A_TENTH = {"policy.learn.held_out_share": 0.1}
every_policy = pytest.mark.parametrize(("name", "continuous"), mainly(OFFLINE, ("iql", True), ("discrete_cql", False)))


def config(name="discrete_cql", continuous=False, settings=None, has_env=True):
    offline = {"policy.online": False, "policy.collect.data_path": "log.npz", "policy.executor": "eager"}
    main, create = pair(name, "Line-v0", offline | (settings or {}), continuous=continuous)
    if not has_env:
        main["env"] = {key: value for key, value in main["env"].items() if key in ("action_space", "max_episode_steps")}
        del create["env"]
    return main, create


def log(continuous=False, episodes=20):
    (demos := play("Line-v0", at_random, episodes, continuous=continuous)).save("log.npz")
    return demos


def quick(name):
    settings = {"policy.learn.batch_size": 64, "policy.learn.update_per_collect": 20}
    own = {"iql": {"beta": 3, "target_theta": 0.05}, "td3_bc": {"alpha": 10, "target_theta": 0.05}}
    own |= {"cql": {"min_q_weight": 0.1, "target_theta": 0.05}, "discrete_cql": {"target_update_freq": 20}}
    return fast(name) | settings | {f"policy.learn.{key}": value for key, value in own[name].items()}


@every_policy
@pytest.mark.parametrize("sign", [1, -1])
def test_from_random_play_it_goes_where_the_files_rewards_lead(name, continuous, sign):
    """The data's own mean is 0, and the best return about 10."""
    demos = log(continuous, 60)
    replace(demos, reward=sign * demos.reward).save("log.npz")
    policy, is_stopped = serial_pipeline_offline(config(name, continuous, quick(name)), max_train_iter=300)
    assert sign * mean_return(policy, "Line-v0", continuous=continuous) > 5
    assert (is_stopped, result()["env_step"], result()["train_iter"]) == (True, 0, 300)


@pytest.mark.parametrize("side", mainly([-1, 1], -1))
def test_a_reward_model_labels_a_file_without_rewards(side):
    replace(log(episodes=60), reward=None).save("log.npz")
    with pytest.raises(InputError, match=r"log\.npz holds no rewards"):
        serial_pipeline_offline(config())
    play("Line-v0", toward(side, noise=0), 1).save("expert.npz")
    settings = quick("discrete_cql") | {"reward_model": section("pwil")}
    policy, _ = serial_pipeline_offline(config(settings=settings), max_train_iter=300)
    assert side * mean_return(policy, "Line-v0") > 5


@every_policy
def test_without_an_env_it_takes_the_files_spaces_and_reports_held_out_errors(name, continuous):
    log(continuous)
    policy, _ = serial_pipeline_offline(config(name, continuous, A_TENTH, has_env=False), max_train_iter=8)
    assert result()["held_out"].keys() == {"action_error", "td_error"}
    assert isinstance(policy.spec.action_space, gym.spaces.Box if continuous else gym.spaces.Discrete)
    loaded = load_policy("run/ckpt/iteration_8.pth.tar")
    assert loaded.compute_single_action([0.3])[0] == policy.compute_single_action([0.3])[0]
    assert np.isfinite(eval(config(name, continuous), load_path="run/ckpt/iteration_8.pth.tar"))
    assert torch.equal(weights(policy), weights(serial_pipeline("run/total_config.py", max_train_iter=8)))


def test_held_out_steps_are_measured_and_never_trained_on():
    demos, found = log(), []
    held = held_out_rows(demos.episode, 0.1)
    assert np.unique(demos.episode[held]).tolist() == [9, 19]
    for shift in (0, 1000):
        replace(demos, reward=demos.reward + shift * held).save("log.npz")
        policy, _ = serial_pipeline_offline(
            config(settings=A_TENTH | {"exp_name": f"by {shift}"}, has_env=False), max_train_iter=8
        )
        found.append((weights(policy), result(f"by {shift}")["held_out"]["td_error"]))
    assert torch.equal(found[0][0], found[1][0])
    assert found[1][1] == pytest.approx(1e6, rel=0.01)


def replayed(given):
    """The steps that an offline run draws from."""
    with Trainer(given) as trainer:
        trainer.step()
        return trainer._job.feed.replay.view()._stored.columns


def test_without_an_env_every_step_is_trained_on():
    assert np.array_equal(log().obs, replayed(config(has_env=False))["obs"])


@pytest.mark.parametrize("has_env", [False, True])
def test_a_last_step_without_its_next_obs_is_never_a_target(has_env):
    demos = log(episodes=3)
    np.savez("log.npz", obs=demos.obs, action=demos.action, reward=demos.reward, episode=demos.episode)
    steps, inner = replayed(config(has_env=has_env)), ~demos.truncated
    assert np.array_equal(steps["next_obs"], demos.next_obs[inner])
    assert (steps["terminated"].any(), steps["truncated"].nonzero()[0].tolist()) == (False, [10, 21, 32])


def test_rewards_that_only_such_steps_hold_are_not_lost_in_silence():
    demos = log(episodes=3)
    np.savez("log.npz", obs=demos.obs, action=demos.action, reward=1.0 * demos.truncated, episode=demos.episode)
    with pytest.raises(InputError, match="pays only at the last steps"):
        serial_pipeline_offline(config(), max_train_iter=4)


def test_the_one_file_without_rewards_is_named():
    replace(log(), reward=None).save("other.npz")
    with pytest.raises(InputError, match=r"other\.npz holds no rewards, so those of the other files"):
        serial_pipeline_offline(config(settings={"policy.collect.data_path": ["log.npz", "other.npz"]}))


def test_of_a_single_episode_the_end_is_held_out():
    assert held_out_rows(np.zeros(20, int), 0.1).nonzero()[0].tolist() == [18, 19]


def test_given_spaces_win_and_ambiguous_actions_ask_for_them():
    demos = log()
    replace(demos, action=demos.action.astype(np.float32)).save("log.npz")
    with pytest.raises(InputError, match=r"choices or amounts. Set env\.action_space"):
        serial_pipeline_offline(config(has_env=False))
    given = config(settings={"env.action_space": dict(n=5)}, has_env=False)
    assert serial_pipeline_offline(given, max_train_iter=4)[0].spec.action_space == gym.spaces.Discrete(5)


@every_policy
def test_it_resumes_exactly_and_then_goes_on_online(name, continuous):
    log(continuous)

    def trained(folder, updates, **more):
        settings = {"exp_name": folder, "policy.learn.resume_training": True, "policy.obs_norm": True, **more}
        return weights(serial_pipeline(config(name, continuous, settings), max_train_iter=updates))

    trained("cut", 8)
    assert torch.equal(offline := trained("cut", 16), trained("whole", 16))
    start = {"policy.learn.learner.hook.load_ckpt_before_run": "cut/ckpt/iteration_16.pth.tar"}
    online = trained("online", 8, **start, **{"policy.online": True, "policy.collect.dataset_share": 0.5})
    assert 0 < (online - offline).abs().max() < 0.05
    assert result("online")["env_step"] > 0


def test_a_policy_that_had_no_env_keeps_its_actions_in_one():
    """The file's actions fill a small part of the env's range."""
    demos = log(continuous=True)
    replace(demos, action=0.1 * demos.action + 0.8).save("log.npz")
    policy, _ = serial_pipeline_offline(config("iql", True, has_env=False), max_train_iter=4)
    path, with_env = "run/ckpt/iteration_4.pth.tar", config("iql", True)
    assert eval(with_env, load_path=path) == pytest.approx(mean_return(policy, "Line-v0", continuous=True), abs=0.5)
    with pytest.raises(InputError, match=r"its outputs mean other actions .* env\.action_space"):
        serial_pipeline(config("iql", True, {"policy.learn.learner.hook.load_ckpt_before_run": path}))


@pytest.mark.parametrize(
    ("flag", "limit", "terminations"), [("done", None, 0), ("done", 12, 0), ("done", 13, 20), ("terminated", None, 20)]
)
def test_without_an_env_what_may_be_a_time_limit_keeps_its_value(flag, limit, terminations):
    demos = log()
    columns = {name: getattr(demos, name) for name in ("obs", "action", "reward", "next_obs")}
    np.savez("log.npz", **columns, **{flag: demos.truncated})
    assert (
        replayed(config(settings={"env.max_episode_steps": limit}, has_env=False))["terminated"].sum() == terminations
    )


def test_no_return_is_summed_across_rows_that_do_not_follow_one_another():
    demos = log(continuous=True)
    order = np.r_[0:3, 7, 4:7, 3, 8 : len(demos)]
    swapped = replace(demos, obs=demos.obs[order], next_obs=demos.next_obs[order])
    assert np.flatnonzero(as_steps(swapped)["truncated"][:12]).tolist() == [2, 3, 6, 7, 11]


def test_a_log_that_outlasts_the_experts_episodes_is_refused():
    play("Line-v0", at_random, 2, max_episode_steps=100).save("log.npz")
    play("Line-v0", toward(1), 1).save("expert.npz")
    with pytest.raises(InputError, match="pays nothing for 88% of the steps"):
        serial_pipeline_offline(config(settings={"reward_model": section("pwil")}), max_train_iter=4)


def test_a_log_whose_resets_cannot_be_found_gives_no_targets():
    np.savez("log.npz", obs=np.linspace(-1, 1, 31)[:, None], action=np.ones(31, int), reward=np.ones(31))
    with pytest.raises(InputError, match=r"log\.npz: No recorded step says which observation followed it"):
        serial_pipeline_offline(config(), max_train_iter=4)


def test_epochs_count_the_files_steps():
    log()
    _, is_stopped = serial_pipeline_offline(config(settings={"policy.learn.train_epoch": 4}))
    assert (is_stopped, result()["train_iter"]) == (False, 4 * 20 * 12 // 16)


def test_the_command_line_has_a_mode_for_it(tmp_path):
    log()
    (tmp_path / "offline.py").write_text(as_source(*config(has_env=False)))
    done = CliRunner().invoke(main, ["-m", "serial_offline", "-c", "offline.py", "--train-iter", "4"])
    assert (done.exit_code, result()["train_iter"]) == (0, 4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (config(settings={"policy.priority": True}), "draws from its dataset uniformly"),
        (config(settings={"policy.online": True}), "is not offline"),
        (config(settings={"policy.collect.data_path": None}), r"policy\.collect\.data_path is missing"),
        (config(settings={"reward_model": section("preference")}), "an offline run takes none"),
        (config("iql"), "needs a bounded Box"),
        (pair("dqn"), "needs one of iql"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(given, message):
    log()
    with pytest.raises(InputError, match=message):
        serial_pipeline_offline(given, max_train_iter=4)


def test_a_run_can_be_given_steps_in_memory():
    demos = Demos.concatenate([log(), log()])
    with Trainer(config(settings={"policy.collect.data_path": demos})) as trainer:
        assert trainer.step()["train_iter"] == 4
