"""The README's first example runs as it is written, on a small budget."""

import re
from functools import partial

import gymnasium as gym
import pytest

from ding import entry
from tests.helpers import ROOT, result


def test_the_first_example(monkeypatch):
    pytest.importorskip("mujoco")
    entry.record_demos("Hopper-v5", lambda obs: 0.3 * obs[2:5].clip(-1, 1), 3, "expert.npz")
    small = {"policy.warm_start.updates": 20, "env.n_evaluator_episode": 2}
    monkeypatch.setattr(entry, "imitate", partial(entry.imitate, max_env_step=200, settings=small), raising=False)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], names := {})
    with gym.make("Hopper-v5") as env:
        assert names["policy"].compute_single_action(env.reset()[0])[0] in env.action_space
    assert result(names["policy"].folder)["train_iter"] > 0
