import numpy as np
import pytest
import torch

from ding.builder.envs import collecting
from ding.builder.experiment import bind_experiment
from ding.core.types import RingPlan, RolloutPlan
from ding.data.replay.ring import make_replay
from tests.helpers import built, pair


def rounds(count, size, **env_kwargs):
    with collecting(bind_experiment(pair(**env_kwargs)), built()[0], training=True) as collector:
        return [collector.collect(size) for _ in range(count)]


def replay_for(plan):
    return make_replay(plan, np.random.default_rng(0), torch.from_numpy)


@pytest.mark.parametrize("length", [1, 2, 5])
def test_windows_equal_those_of_a_plain_list_through_several_wraps(length):
    replay, history = replay_for(RingPlan(capacity=14, warm_up=1, length=3, windows=200)), []
    for steps in rounds(20, length):
        steps["id"] = 2 * (len(history) + np.arange(length))[:, None] + np.arange(2)
        history += [{name: column[t] for name, column in steps.items()} for t in range(length)]
        replay.add(steps)
        (window,) = replay.draws()
        assert set(window["id"][0].tolist()) == set(range(max(2 * len(history) - 14, 0), 2 * len(history)))
        for name in steps:
            expected = [[history[i // 2][name][i % 2] for i in row] for row in window["id"].tolist()]
            assert np.array_equal(window[name], expected)
        goes_on = window["id"][1:] == window["id"][:-1] + 2
        assert torch.equal(~window["edge"][:-1], goes_on)
        assert window["edge"][-1].all()
        assert "reward" not in window


def test_one_step_a_collection_still_gives_three_step_returns():
    policy, _ = built(settings={"policy.nstep": 3, "policy.discount_factor": 0.5, "policy.learn.update_per_collect": 9})
    replay = replay_for(policy.replay_plan(1, on_policy=False))
    for steps in rounds(6, 1, length=100):
        replay.add(steps)
    (window,) = replay.draws()
    batch = policy.prepare(window | {"reward": window["env_reward"]})
    rows = torch.stack([batch["obs"][..., 1], batch["reward"], batch["discount"], batch["next_obs"][..., 1]], -1)
    whole = [[t, 1.75, 0.125, t + 3] for t in range(4)]
    assert rows.flatten(0, 1).unique(dim=0).tolist() == [*whole, [4, 1.5, 0.25, 6], [5, 1, 0.5, 6]]


def test_a_rollout_is_the_latest_round_in_order():
    replay = replay_for(RolloutPlan(repeats=2))
    for steps in rounds(3, 4):
        replay.add(steps)
        draws = list(replay.draws())
        assert len(draws) == 2
        assert np.array_equal(draws[1]["obs"], steps["obs"])
        assert draws[1]["edge"][:, 0].tolist() == [False, False, False, True]
