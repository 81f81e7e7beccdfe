"""Vector envs that users make: what is stored of them, how they are shared, and what stays on their device."""

import logging
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from ding.core.observations import Packer
from ding.core.types import Clock, RingPlan
from ding.data import load_demos
from ding.data.replay.on_device import DeviceRing
from ding.data.replay.ring import RingReplay
from ding.entry import Trainer, collect_demo_data, eval, imitate, load_policy, record_demos, serial_pipeline
from ding.envs import BraxEnvs, keeping_simulator
from ding.envs.batch_format import BatchFormat
from ding.envs.simulator import Simulator
from ding.policy.schedules import RateByKL
from ding.utils import InputError, RunError
from ding.worker.batched import Player, SimulatorSource
from dizoo.toy.rovers import Rovers, pirouette
from tests.envs.simulators import DISABLED, NEXT, SAME, BraxTraining, Clocks, ManiSkillVectorEnv, isaac_lab, synced
from tests.envs.simulators import Clock as OneClock
from tests.helpers import CLONERS, built, mainly, pair, policy_cases, result, weights

MAKERS = {
    f"{make.__name__} {mode.name}": partial(make, mode) for make in (synced, Clocks) for mode in (NEXT, SAME, DISABLED)
}
MAKERS["wrapped NEXT_STEP"] = lambda num_envs: gym.vector.VectorWrapper(synced(NEXT, num_envs))
every_maker = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def config(make, policy="dqn", settings=None, envs=4):
    main, create = pair(policy, settings={"policy.executor": "eager", **(settings or {})})
    del main["env"]["env_id"], main["env"]["env_kwargs"]
    main["env"] |= {"make": make, "collector_env_num": envs}
    return main, create | {"env": dict(type="function")}


def source(env, length):
    player = Player(Simulator(env, "it"), lambda obs, obs_mask: {"action": obs_mask.long().argmax(1)})
    return SimulatorSource(player, length, Clock(), lambda: 0, pays_success=False, to_host=True)


def rounds(collecting, count):
    parts = [collecting.collect() for _ in range(count)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@every_maker
@pytest.mark.parametrize("length", [1, 6])
def test_every_mode_stores_the_same_true_steps(make, length):
    steps = rounds(source(make(4), length), 60 // length)
    time = np.arange(60)[:, None] % (3 + (index := np.arange(4)))
    over, places = time == 2 + index, np.broadcast_to(index, time.shape)
    expected = dict(
        obs=np.stack([places, time], -1),
        action=time % 2,
        env_reward=time + 1,
        next_obs=np.stack([places, time + 1], -1),
        terminated=over & (index % 2 == 1),
        truncated=over & (index % 2 == 0),
        first=time == 0,
        obs_mask=np.eye(2)[time % 2],
        next_obs_mask=np.eye(2)[(time + 1) % 2],
    )
    np.testing.assert_equal(steps, expected)


def test_a_hidden_last_observation_is_the_one_before_and_never_the_next_start():
    steps = rounds(source(Clocks(SAME, 2, shows_last=False), 4), 1)
    assert steps["next_obs"][..., 1].T.tolist() == [[1, 2, 2, 1], [1, 2, 3, 3]]


def test_an_env_that_gets_far_ahead_gives_up_its_lead_and_marks_the_gap():
    steps = rounds(source(Clocks(NEXT, 30), 4), 100)
    follows = (steps["obs"][1:] == steps["next_obs"][:-1]).all(-1)
    assert (follows | steps["first"][1:]).all()
    assert (steps["next_obs"][..., 1] == steps["obs"][..., 1] + 1).all()
    assert (steps["first"] & (steps["obs"][..., 1] > 0)).any()


@pytest.mark.parametrize("name", MAKERS)
def test_episodes_are_counted_and_evaluated(name):
    """Of the returns 6, 10, 15 and 21, the second and the fourth are successes. Six steps end the first twice."""
    with Trainer(
        config(MAKERS[name], settings={"env.n_evaluator_episode": 6, "policy.collect.n_sample": 24})
    ) as trainer:
        metrics = trainer.step()
        found = [metrics[f"collector/{key}"] for key in ("episode_count", "reward_mean", "reward_max", "is_success")]
        assert found == [5, 58 / 5, 21, 2 / 5]
        assert trainer.env_step == 24
    assert (result()["eval_value_raw"], result()["success_rate"]) == ([6, 10, 15, 21, 6, 10], 0.5)


@every_maker
def test_recordings_are_whole_episodes(make):
    model = SimpleNamespace(predict=lambda obs, *_, deterministic: (int(obs[1]) % 2, None))
    demos = record_demos(lambda: make(2), model, 3)
    assert (demos.episode_returns.tolist(), demos.success.tolist()) == ([6, 10, 6], [False, True, False])
    assert (demos.next_obs[:, 1] == demos.obs[:, 1] + 1).all()


def test_the_other_entries_use_it_too():
    serial_pipeline(given := config(partial(Clocks, SAME, shows_last=False)), max_train_iter=1)
    assert eval(given, load_path="run/ckpt/ckpt_best.pth.tar") == 8
    collect_demo_data(given, 0, 30, "steps.npz", state_dict_path="run/ckpt/ckpt_best.pth.tar")
    demos = load_demos("steps.npz")
    assert len(demos) == 30
    assert np.array_equal(demos.unknown_next_obs, demos.terminated | demos.truncated)


def test_imitate_makes_its_simulator_once_and_closes_it():
    made = []

    def make():
        assert not made
        made.append(Rovers(16))
        return made[0]

    demos = record_demos("dizoo.toy:Rovers-v0", partial(pirouette, way=1), 4)
    settings = {"policy.warm_start.updates": 600, "env.n_evaluator_episode": 8}
    policy = imitate(make, demos, max_env_step=200, exp_name="run", settings=settings)
    assert made[0].closed
    assert result()["eval_value"] > 0.8 * demos.episode_returns.mean()
    assert policy.compute_single_action(demos.obs[0])[0][2] == pytest.approx(0.7, abs=0.1)


def test_evaluations_leave_training_episodes_time_to_end():
    settings = {"policy.eval.evaluator.eval_freq": 1, "policy.collect.n_sample": 4, "env.n_evaluator_episode": 4}
    with Trainer(config(partial(Clocks, SAME), settings=settings)) as trainer:
        assert max(trainer.step().get("collector/reward_max", 0) for _ in range(60)) == 21
        assert trainer.train_iter > 50


def test_without_evaluations_it_is_judged_on_its_latest_episodes():
    serial_pipeline(config(partial(Clocks, SAME), settings={"env.evaluator_env_num": 0}, envs=1), max_env_step=64)
    assert result()["eval_value_raw"] == [6] * 10


@pytest.mark.parametrize("make", [MAKERS["Clocks SAME_STEP"], MAKERS["synced NEXT_STEP"]])
def test_a_resume_restores_all_but_the_episodes_under_way(make, caplog):
    given = config(make, settings={"policy.learn.resume_training": True})
    with Trainer(given) as trainer:
        trained, stored = weights(trainer.run(max_env_step=64)), trainer._job.feed.replay.state_dict()["columns"]
    with caplog.at_level(logging.INFO, "ding"), Trainer(given) as trainer:
        assert torch.equal(weights(trainer.policy), trained)
        trainer.step()
        columns = {
            name: np.asarray(column) for name, column in trainer._job.feed.replay.state_dict()["columns"].items()
        }
    assert "cannot be restored" in caplog.text
    assert np.array_equal(columns["obs"][:16], stored["obs"])
    assert columns["first"][16].all() & (columns["terminated"] | columns["truncated"])[15].all()


def test_a_ring_on_the_device_draws_what_one_on_the_host_does():
    plan, collecting = RingPlan(capacity=28, warm_up=1, length=3, windows=50, lookback=1), source(Clocks(SAME, 4), 3)
    host, device = (kind(plan, np.random.default_rng(0), torch.from_numpy) for kind in (RingReplay, DeviceRing))
    for round_ in range(6):
        if round_ == 3:
            collecting._envs.user = None  # as after an evaluation
        host.add(steps := collecting.collect())
        device.add({name: torch.from_numpy(column) for name, column in steps.items()})
        torch.testing.assert_close(next(device.draws()), next(host.draws()))


def with_nan(column, index):
    return column.index_fill(0, torch.tensor([index]), torch.nan)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda obs, *rest: (with_nan(obs, 2), *rest), r"\(index 2\), the observation is NaN"),
        (lambda obs, reward, *rest: (obs, with_nan(reward, 3), *rest), r"\(index 3\), the reward is NaN"),
        (lambda obs, *rest: (obs[:, :1], *rest), r"the observation has shape \(4, 1\), not \(4, 2\)"),
        (lambda obs, reward, *rest: (obs, reward[:3], *rest), r"the reward has shape \(3,\).*from index 3 on"),
        (lambda obs, *rest: ([obs[0], obs[1, :1], *obs[2:]], *rest), "the observation at index 1 is"),
        (lambda *outcome: (*outcome[:4], {}), r"\(index 0\), the action_mask is missing"),
        (lambda *outcome: (*outcome[:4], [{}] * 4), "its info is a list"),
        (lambda *_: {}["gearbox"], "KeyError: 'gearbox'"),
    ],
)
def test_a_bad_value_is_named_with_its_env_and_the_run_is_saved(spoil, message):
    settings = {"policy.learn.resume_training": True}
    with pytest.raises(RunError, match=message):
        serial_pipeline(config(partial(Clocks, SAME, spoil=spoil), settings=settings), max_env_step=1000)
    serial_pipeline(config(partial(Clocks, SAME), settings=settings), max_env_step=96)
    assert result()["resumed_from"] > 0


@pytest.mark.parametrize(
    ("make", "policy", "settings", "message"),
    [
        (partial(Clocks, None), "dqn", {}, "does not say when it resets"),
        (partial(Clocks, SAME), "dqn", {"env.hide_obs": [0]}, "env.hide_obs needs a single env"),
        (partial(Clocks, SAME, num_envs=64), "ppo", {}, "one step of the env's 64 copies gives more"),
        (lambda: gym.wrappers.vector.NormalizeObservation(synced(NEXT, 2)), "dqn", {}, "NormalizeObservation"),
        (
            lambda: gym.make_vec("CartPole-v1", 2, "sync", wrappers=[gym.wrappers.NormalizeReward]),
            "dqn",
            {},
            "NormalizeR",
        ),
        (
            isaac_lab,
            "ppo",
            {"policy.learn": dict(desired_kl=0.01, epoch_per_collect=1, batch_size=32)},
            "more than one",
        ),
        (isaac_lab, "ppo", {"policy.model.privileged_obs": ["crytic"]}, "must be some keys of a Dict"),
    ],
)
def test_what_cannot_work_is_refused(make, policy, settings, message):
    with pytest.raises(InputError, match=message):
        serial_pipeline(config(make, policy, settings), max_train_iter=1)


@pytest.mark.parametrize(("name", "continuous"), mainly(policy_cases(True), ("td3", True), ("r2d2", False)))
def test_every_policy_trains_on_tensors(name, continuous):
    make = ManiSkillVectorEnv if continuous else partial(Clocks, NEXT)
    assert name not in CLONERS
    assert serial_pipeline(config(make, name), max_train_iter=8).runtime.clock.train_iter >= 8


@pytest.mark.parametrize("settings", [{"policy.priority": True}, {"reward_model": dict(type="rnd")}])
def test_what_needs_the_host_gets_a_copy(settings, caplog):
    with caplog.at_level(logging.INFO, "ding"):
        serial_pipeline(config(partial(Clocks, SAME), settings=settings), max_train_iter=2)
    assert "copied to the host" in caplog.text


def test_dicts_are_packed_as_for_a_single_env_and_actions_unpacked():
    observations = Dict(camera=Box(0, 255, (8, 8, 3), np.uint8), joints=Box(-1, 1, (2,), np.float64), gear=Discrete(3))
    actions, raw = Dict(grip=Discrete(2), push=Box(-1, 1, (2,))), gym.vector.utils.batch_space(observations, 3).sample()
    read = BatchFormat(observations, actions, 3, torch.device("cpu"))
    packed = read.observations({key: torch.from_numpy(part) for key, part in raw.items()})
    assert np.array_equal(packed, Packer(observations).pack(raw))
    given = read.actions(torch.tensor([[1, 0.5, -0.5]] * 3))
    assert (given["grip"].tolist(), given["grip"].dtype, given["push"][0].tolist()) == (
        [1] * 3,
        torch.int64,
        [0.5, -0.5],
    )


def playground(num_envs):
    pytest.importorskip("jax")
    return BraxEnvs(BraxTraining(), num_envs)


@pytest.mark.parametrize(
    ("make", "privileged"), [(isaac_lab, ["critic"]), (ManiSkillVectorEnv, []), (playground, ["privileged_state"])]
)
def test_ppo_learns_through_each_simulators_interface(make, privileged):
    """An action of 0 has a return of 3.75."""
    settings = {
        "policy.model.privileged_obs": privileged,
        "policy.collect.n_sample": 640,
        "env.n_evaluator_episode": 64,
    }
    settings |= {"policy.learn.batch_size": 160, "policy.learn.learning_rate": 3e-3, "policy.learn.desired_kl": 0.02}
    serial_pipeline(config(make, "ppo", settings, envs=64), max_env_step=12_800)
    assert result()["eval_value"] > 4.5
    assert result().get("success_rate", 1) > 0.9


def test_the_actor_and_its_export_need_only_their_own_part():
    serial_pipeline(config(isaac_lab, "ppo", {"policy.model.privileged_obs": ["critic"]}), max_train_iter=8)
    policy, own = load_policy("run/ckpt/iteration_8.pth.tar"), np.float32([0.3])
    features = torch.tensor([[0.0, 0, 0.3], [1, 4, 0.3]])  # the critic's part comes first
    features = features.roll(int(next(iter(policy.spec.observation_space)) == "policy"), 1)
    (first, second), values = policy.network(features)
    assert (first == second, values[0] == values[1]) == (True, False)
    policy.export("actor.onnx")
    exported = onnxruntime.InferenceSession("actor.onnx").run(None, {"obs.policy": own[None]})[0][0]
    assert exported == pytest.approx(policy.compute_single_action({"policy": own})[0], abs=1e-6)


def test_the_rate_follows_the_kl_within_bounds_and_under_a_schedule():
    policy, _ = built("ppo", settings={"policy.learn.learning_rate": 0.03})
    pace, weight = RateByKL(0.01), next(policy.network.parameters())

    def rates(*divergences):
        return [pace.step(policy.optimizer, weight.sum(), torch.tensor(kl)).item() for kl in divergences]

    before = weight.clone()
    assert rates(0.021) == pytest.approx([0.02])
    torch.testing.assert_close(weight, before - 0.02)
    assert rates(0.019, 0.006, 0.0, 0.004, 0.004) == pytest.approx([0.02, 0.02, 0.02, 0.03, 0.045])
    policy.optimizer.scale_rate(0.5)
    assert rates(*[1.0] * 20)[-1] == pytest.approx(0.015 / 30)


def test_an_ids_own_vector_env_collects_and_the_plain_one_evaluates():
    main, create = pair("dqn", "CartPole-v1", max_episode_steps=7)
    with Trainer((main, create | {"env_manager": dict(type="native")})) as trainer:
        assert trainer.step()["collector/reward_max"] == 7
        assert trainer.evaluate()["return"] == 7


def sync_of(change, mode=SAME):
    """`change` is given what each `Clock` returns from a step."""

    class Changed(gym.Wrapper):
        def step(self, action):
            return change(*self.env.step(action))

    return partial(gym.vector.SyncVectorEnv, [lambda i=i: Changed(OneClock(i)) for i in range(2)], autoreset_mode=mode)


@pytest.mark.parametrize("mode", [NEXT, SAME, DISABLED])
def test_a_metric_counts_only_the_envs_that_gave_it_and_a_last_step_needs_no_mask(mode):
    def change(obs, reward, terminated, truncated, info):
        return obs, reward, terminated, truncated, {"score": 10} if truncated else {} if terminated else info

    serial_pipeline(config(sync_of(change, mode), settings={"env.eval_metric": "score"}), max_train_iter=1)
    assert result()["score"] == 10


def test_a_mask_that_would_go_unread_and_a_category_out_of_range_are_errors():
    def masked():
        envs = ManiSkillVectorEnv(2)
        envs.single_action_space, envs.action_masks = Discrete(2), None
        return envs

    def narrow():
        envs = Clocks(SAME, 2)
        envs.single_observation_space = gym.spaces.MultiDiscrete([2, 4])
        return envs

    for make, message in ((masked, "must give its action_masks"), (narrow, r"\(index 1\), the observation is outside")):
        with pytest.raises(RunError, match=message):
            serial_pipeline(config(make), max_train_iter=1)


def test_tuples_are_read_from_a_last_observation():
    make = partial(gym.make_vec, "Blackjack-v1", vectorization_mode="sync", vector_kwargs={"autoreset_mode": SAME})
    assert (record_demos(make, lambda _: 1, 3).next_obs["0"] > 21).sum() == 3


def test_a_function_with_a_state_records_as_on_a_single_env_and_an_interrupt_keeps_its_episodes():
    calls = []

    def act(obs):
        calls.append(obs[1])
        if len(calls) == 8:
            raise KeyboardInterrupt
        return int(obs[1]) % 2

    with pytest.raises(KeyboardInterrupt):
        record_demos(Clocks(SAME, 4), act, 5, "kept.npz")
    assert (calls, load_demos("kept.npz").episode_returns.tolist()) == ([0, 1, 2, 0, 1, 2, 0, 1], [6, 6])


def test_several_calls_can_share_one_instance():
    Clocks.made, make = 0, partial(Clocks, SAME, num_envs=2)
    with keeping_simulator():
        record_demos(make, lambda obs: int(obs[1]) % 2, 1)
        policy = serial_pipeline(config(make), max_train_iter=1)
        assert eval(config(make), load_path="run/ckpt/ckpt_best.pth.tar") == 8
        assert record_demos(make, policy, 3).episode_returns.tolist() == [6, 10, 6]
    assert Clocks.made == 1


def test_gymnasiums_jax_pendulum_has_whole_episodes_after_every_reset():
    pytest.importorskip("flax")
    demos = record_demos(partial(gym.make_vec, "phys2d/Pendulum-v0", max_episode_steps=5), lambda _: [2.0], 3)
    assert np.bincount(demos.episode).tolist() == [5, 5, 5]
    assert np.abs(demos.next_obs - demos.obs)[:, :2].max() < 0.2
