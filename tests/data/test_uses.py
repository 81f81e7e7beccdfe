"""`max_use`: how often a step of the replay may be trained on."""

from collections import Counter

import numpy as np
import pytest
import torch

from ding.core.types import Prioritization, RingPlan
from ding.data.replay.ring import make_replay
from ding.entry import serial_pipeline
from tests.helpers import pair, result, weights


@pytest.mark.parametrize("priority", [None, Prioritization(alpha=0.6, beta=0.4, anneal_rounds=10)])
def test_no_step_is_drawn_more_often_and_a_new_step_in_its_slot_starts_afresh(priority):
    plan = RingPlan(capacity=24, warm_up=1, length=1, windows=8, priority=priority, most_uses=2)
    replay, drawn = make_replay(plan, np.random.default_rng(0), torch.from_numpy), Counter()
    for step in range(0, 200, 2):
        flags = dict.fromkeys(("first", "terminated", "truncated"), np.zeros((1, 2), bool))
        replay.add({"obs": np.array([[step, step + 1]]), **flags})
        for window in replay.draws():
            drawn.update(window["obs"].flatten().tolist())
    assert max(drawn.values()) == 2
    assert drawn.total() > 380


@pytest.mark.parametrize("name", ["dqn", "ppo_offpolicy"])
def test_a_run_with_the_limit_skips_updates_and_resumes_exactly(name):
    def trained(folder, steps):
        settings = {"exp_name": folder, "policy.learn.resume_training": True, "policy.other.replay_buffer.max_use": 1}
        return serial_pipeline(pair(name, "Line-v0", settings | {"policy.learn.batch_size": 160}), max_env_step=steps)

    trained("broken", 640)
    assert torch.equal(weights(trained("broken", 1280)), weights(trained("whole", 1280)))
    assert 0 < result("whole")["train_iter"] * 160 < 1.5 * 1280
