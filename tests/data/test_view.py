"""The replay view and the expert mix, on steps whose observation is (env, time, episode)."""

import numpy as np
import pytest
import torch

from ding.core.types import RingPlan
from ding.data import Demos
from ding.data.replay import mirror
from ding.data.replay.recorded import Mixed, Recorded, one_env
from ding.data.replay.ring import RingReplay

ENVS, TIMES, KEPT = 3, 100, 40


def filled(chunk=7):
    ends = np.random.default_rng(0).random((TIMES, ENVS)) < 0.15
    first = np.concatenate([np.ones((1, ENVS), bool), ends[:-1]])
    started = first.cumsum().reshape(first.shape) - 1
    episode = np.maximum.accumulate(np.where(first, started, 0))
    times, envs = np.indices(first.shape)
    obs = np.stack([envs, times, episode], -1).astype(np.float32)
    steps = dict(obs=obs, next_obs=obs, action=times, env_reward=obs[..., 0], first=first)
    steps |= dict(terminated=ends, truncated=np.zeros_like(ends))
    plan = RingPlan(capacity=KEPT * ENVS, warm_up=0, length=1, windows=40)
    replay = RingReplay(plan, np.random.default_rng(1), torch.from_numpy)
    for start in range(0, TIMES, chunk):
        replay.add({name: column[start : start + chunk] for name, column in steps.items()})
    return replay, episode, first, ends


@pytest.mark.parametrize("restored", [False, True])
def test_each_step_has_the_id_of_its_episode(restored):
    replay = filled()[0]
    if restored:
        state, replay = replay.state_dict(), RingReplay(replay.plan, np.random.default_rng(2), torch.from_numpy)
        replay.load_state_dict(state)
    steps = replay.view().sample(500)
    assert steps["episode"].tolist() == steps["obs"][:, 2].tolist()


def test_segments_are_all_the_runs_that_lie_inside_one_kept_episode():
    replay, episode, _, _ = filled()
    obs = replay.view().sample_segments(3000, 5)["obs"].long()
    assert (obs[:, :, 1].diff() == 1).all()
    assert (obs[:, :, [0, 2]] == obs[:, :1, [0, 2]]).all()
    starts = [(env, time) for env in range(ENVS) for time in range(TIMES - KEPT, TIMES - 4)]
    expected = {(env, time) for env, time in starts if episode[time, env] == episode[time + 4, env]}
    assert {tuple(row) for row in obs[:, 0, :2].tolist()} == expected
    assert replay.view().sample_segments(1, KEPT + 1) == {}


def test_episodes_are_all_those_that_are_kept_from_start_to_end():
    replay, episode, first, ends = filled()
    drawn = replay.view().sample_episodes(300)
    for steps in drawn:
        assert len(steps["obs"]) == (episode == steps["episode"][0].item()).sum()
    kept = slice(TIMES - KEPT, None)
    expected = set(episode[kept][first[kept]]) & set(episode[kept][ends[kept]])
    assert {steps["episode"][0].item() for steps in drawn} == expected


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 1.0])
def test_each_minibatch_has_the_experts_share(share):
    demos = Demos.from_arrays(-np.ones((9, 3), np.float32), np.zeros(9, int))
    ring = filled()[0]
    (window,) = Mixed(ring, Recorded(one_env(demos), ring.plan, ring.rng, torch.from_numpy), share).draws()
    assert torch.equal(window["expert"], window["obs"][..., 0] < 0)
    assert window["expert"].view(4, 10).sum(1).tolist() == [round(10 * share)] * 4


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_wide_unsigned_observations_can_be_mirrored_and_mixed(dtype, is_mirrored, monkeypatch):
    monkeypatch.setattr(mirror, "fits", lambda *_: is_mirrored)
    plan, rng = RingPlan(capacity=9, warm_up=0, length=2, windows=10), np.random.default_rng(0)
    own, expert = (
        Recorded(
            one_env(Demos.from_arrays(np.full((9, 3), value, dtype), np.zeros(9, int))), plan, rng, torch.from_numpy
        )
        for value in (1, 65_535)
    )
    (window,) = Mixed(own, expert, 0.3).draws()
    assert torch.equal(window["obs"][..., 0].long(), torch.where(window["expert"], 65_535, 1))
