"""RL over chunks of actions: its windows and targets by hand, and that it starts as its clone."""

import numpy as np
import pytest
import torch

from ding.entry import Trainer, serial_pipeline
from ding.policy.improving.chunk_windows import ChunkWindow
from ding.rl_utils.returns import masks
from ding.utils import InputError
from tests.helpers import built, pair, play, toward, weights
from tests.policy.helpers import EAGER, make_constant


def transition(**ends):
    """Step t observes t, takes the action 10 t, and pays 2 ** t. The drawn step is 1, and gamma is 0.5."""
    time = torch.arange(6.0)[:, None]
    window = {name: time == ends.get(name, -1) for name in ("terminated", "truncated", "edge", "first")}
    window |= dict(obs=time, next_obs=time + 0.5, action=10 * time, reward=2**time)
    linked = masks(window["terminated"], window["truncated"], window["edge"], 0.5, False)
    found = ChunkWindow(history=2, played=2, summed=3).transitions(window, linked, 0.5)
    return {name: column[0].tolist() for name, column in found.items()}


def test_a_window_within_an_episode():
    assert transition() == dict(
        obs=[1, 0],
        action=[10, 20],
        is_taken=[True, True],
        reward=2 + 4 / 2 + 8 / 4,
        discount=0.125,
        next_obs=[3.5, 3],
        next_action=[40, 50],
        has_next=True,
    )


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        (dict(terminated=1), dict(reward=2, discount=0, is_taken=[True, False], has_next=False)),
        (dict(truncated=2), dict(reward=4, discount=0.25, next_obs=[2.5, 2], is_taken=[True, True], has_next=False)),
        (dict(first=3), dict(reward=4, discount=0.25, next_obs=[2.5, 2], has_next=False)),
        (dict(truncated=4), dict(reward=6, discount=0.125, has_next=False)),
        (dict(terminated=0), dict(obs=[1, 1], reward=6, has_next=True)),
    ],
)
def test_nothing_is_read_from_another_episode(ends, expected):
    assert transition(**ends).items() >= expected.items()


@pytest.mark.parametrize(
    ("has_next", "floor", "value"), [(True, None, 1 + 0.5 * 2), (False, None, 1 + 0.5 * -2), (False, 0, 1)]
)
def test_the_target_is_the_lower_critics_value_of_the_better_chunk(has_next, floor, value):
    """The actor takes action 0, which the critics value at -2 and -1. They value action 1 at 2 and 3."""
    policy, _ = built("sequence_rl", settings={"policy.learn.least_value": floor})
    make_constant(policy.actor[-1], [1.0, 0, 1, 0])
    for head, worth in zip(policy.target.network.heads, (0.0, 1.0), strict=True):
        make_constant(head[-1], [worth, -2, 2])
    batch = dict(next_context=torch.zeros(1, 4), next_action=torch.ones(1, 2).long(), has_next=torch.tensor([has_next]))
    assert policy._target(batch | dict(reward=torch.ones(1), discount=torch.tensor([0.5]))).item() == value


def cloning(continuous, settings):
    demos = play("Line-v0", toward(-1), 6, continuous=continuous)
    settings = EAGER | {"policy.collect.data_path": demos, "policy.warm_start.updates": 150} | settings
    return pair("sequence_rl", "Line-v0", settings, continuous=continuous)


@pytest.mark.parametrize("head", ["regression", "flow"])
@pytest.mark.parametrize("continuous", [False, True])
def test_it_acts_as_its_frozen_clone_until_its_critics_have_been_trained(continuous, head):
    """The demonstrator goes left, and the env pays for going right."""
    settings = {"policy.model.head": head, "policy.model.flow_steps": 2, "policy.learn.waiting_updates": 40}
    with Trainer(cloning(continuous, settings)) as trainer:
        first, clone = trainer.evaluate()["return"], weights(trainer.policy.clone)
        assert first < -7
        trainer.run(max_train_iter=40)
        assert trainer.evaluate()["return"] == first
        trainer.run(max_train_iter=44)
        assert trainer.policy.model.is_trusted
        assert torch.equal(weights(trainer.policy.clone), clone)


def test_it_learns_from_the_contexts_that_it_acted_on_with_a_memory(monkeypatch):
    settings = {"policy.model.memory_size": 4, "policy.model.chunk": 1, "policy.collect.dataset_share": 0}
    with Trainer(cloning(True, settings | {"policy.warm_start.updates": 10, "policy.nstep": 1})) as trainer:
        policy, acted, learned = trainer.policy, [], []
        plan, run = policy._plan, policy.run_updates
        monkeypatch.setattr(policy, "_plan", lambda *args: acted.append(args[1]) or plan(*args))
        monkeypatch.setattr(policy, "run_updates", lambda batches: learned.append(batches) or run(batches))
        trainer.step()
        goes_on = learned[0]["has_next"].flatten()
        for contexts in (learned[0]["context"].flatten(0, 1), learned[0]["next_context"].flatten(0, 1)[goes_on]):
            assert (contexts[:, None] - torch.cat(acted)).abs().amax(-1).amin(-1).max() < 1e-5


def test_a_memory_refuses_steps_that_lack_it():
    with pytest.raises(InputError, match="dataset_share=0"):
        serial_pipeline(cloning(True, {"policy.model.memory_size": 4}), max_train_iter=1)


def test_its_exploration_is_held_for_a_chunk():
    policy, _ = built("sequence_rl", "Line-v0", {"policy.collect.noise_sigma": 0.1}, continuous=True)
    plans = []
    for explore in (False, True):
        first, state, _ = policy.compute_single_action(np.zeros(1), explore=explore)
        plans.append(np.append(first, policy.compute_single_action(np.zeros(1), state, explore=explore)[0]))
    first, second = plans[1] - plans[0]
    assert first == pytest.approx(second, abs=1e-6) != 0
