"""DI-engine's training samples: made from transitions, and turned back into the windows that policies learn from.

There is a class for each `sample_format` that a policy may declare.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ding.compat.steps import as_numpy, fold_steps, to_columns
from ding.core.types import Batch, RingPlan, RolloutPlan
from ding.data.replay.ring import RingReplay
from ding.policy.base import Policy
from ding.reward_model.protocol import Step


class Transitions:
    """A sample is one step, with the next n rewards."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    @property
    def makes_epochs(self) -> bool:
        """Whether `learn` makes passes over the samples in minibatches, rather than one update on them all."""
        return False

    def make(self, steps: list[Step]) -> list[Step]:
        """The samples of one env's steps, which come in order."""
        config = self.policy.config
        nstep = getattr(config, "nstep", 1)
        return steps if nstep == 1 else fold_steps(steps, nstep, config.discount_factor)

    def window(self, samples: list[Step]) -> Batch:
        policy, columns = self.policy, to_columns(samples, self.policy.spec)
        # Each sample as a window of as many rows as it has rewards. The last real one carries its end.
        rewards = np.array([as_numpy(sample.get("reward", 0)).ravel() for sample in samples], np.float32).T
        gamma, length = policy.config.discount_factor, len(rewards)
        discounts = [as_numpy(sample.get("value_gamma", gamma**length)).item() for sample in samples]
        real = [round(math.log(discount, gamma)) if 0 < gamma < 1 else length for discount in discounts]
        edge = np.arange(length)[:, None] >= np.array(real) - 1
        columns = {name: np.repeat(column[None], length, 0) for name, column in columns.items()}
        columns |= {name: columns[name] & edge for name in ("terminated", "truncated")}
        weights = np.array([as_numpy(sample.get("IS", 1)).item() for sample in samples], np.float32)
        return policy.runtime.batch(
            columns | {"reward": rewards, "edge": edge, "weight": np.tile(weights, (length, 1))}
        )

    def learn(self, samples: list[Step]) -> list[Batch]:
        """The metrics of its updates. Unless it makes epochs, the batch size is the number of samples meanwhile."""
        policy, config, window = self.policy, self.policy.config, self.window(samples)
        try:
            if not self.makes_epochs:
                policy.config = replace(config, batch_size=len(samples))
            return self.update(window)
        finally:
            policy.config = config

    def update(self, window: Batch) -> list[Batch]:
        plan = self.policy.replay_plan(1, on_policy=True)
        return [self.policy.learn(window) for _ in range(plan.repeats if isinstance(plan, RolloutPlan) else 1)]


class Pairs(Transitions):
    """A sample is an observation and the expert's action."""

    def update(self, window: Batch) -> list[Batch]:
        return [self.policy._apply({name: window[name] for name in ("obs", "action")})]


class Episodes(Transitions):
    """A sample is one step. They come in order, and a round of updates is drawn from them."""

    @property
    def makes_epochs(self) -> bool:
        return True

    def window(self, samples: list[Step]) -> Batch:
        columns = to_columns(samples, self.policy.spec) | {"edge": np.arange(len(samples)) == len(samples) - 1}
        return self.policy.runtime.batch({name: column[:, None] for name, column in columns.items()})


class Rollouts(Transitions):
    """A sample is one step of a rollout, with its advantage. The policy has `advantages(window)` and `log_prob`."""

    @property
    def makes_epochs(self) -> bool:
        return isinstance(self.policy.replay_plan(1, on_policy=False), RolloutPlan)

    @torch.no_grad()
    def make(self, steps: list[Step]) -> list[Step]:
        window = self.window(steps)
        ends = (window["edge"] | window["terminated"] | window["truncated"]).flatten().tolist()
        rows = zip(steps, self.policy.advantages(window), ends, strict=True)
        return [{**step, "adv": advantage.cpu(), "traj_flag": end} for step, advantage, end in rows]

    def window(self, samples: list[Step]) -> Batch:
        """All the samples as one long rollout."""
        columns = to_columns(samples, self.policy.spec)
        columns["edge"] = np.array([*(bool(sample.get("traj_flag")) for sample in samples[:-1]), True])
        window = self.policy.runtime.batch({name: column[:, None] for name, column in columns.items()})
        return window | {"reward": window["env_reward"], **self._behaviour(samples, window)}

    def update(self, window: Batch) -> list[Batch]:
        if self.makes_epochs:
            return super().update(window)
        with torch.no_grad():
            batches = self.policy.prepare(window)
        return [self.policy._apply({name: column[:1] for name, column in batches.items()})]

    @torch.no_grad()
    def _behaviour(self, samples: list[Step], window: Batch) -> Batch:
        """What was sampled, and how likely it was. A sample that does not say is taken for the current policy's."""
        policy, action = self.policy, window["action"]
        if all("log_prob" in sample and "sample" in sample for sample in samples):
            columns = {name: torch.stack([sample[name] for sample in samples]) for name in ("sample", "log_prob")}
            return {name: column[:, None].to(policy.runtime.device) for name, column in columns.items()}
        return {"sample": policy.actions.from_env(action), "log_prob": policy.log_prob(window["obs"], action)}


class Sequences(Transitions):
    """A sample is one of our own windows, [time, ...]. Every step is trained in one of them."""

    def make(self, steps: list[Step]) -> list[Step]:
        policy = self.policy
        plan, columns = policy.replay_plan(1, False), to_columns(steps, policy.spec)
        assert isinstance(plan, RingPlan)
        if "state" in steps[0]:
            columns["state"] = np.array([as_numpy(step["state"]) for step in steps])
        replay = RingReplay(RingPlan(capacity=len(steps), warm_up=0, length=1, windows=1), policy.rng, torch.from_numpy)
        replay.add({name: column[:, None] for name, column in columns.items()})
        time = np.arange(len(steps)) - np.maximum.accumulate(np.arange(len(steps)) * columns["first"])
        windows = replay.windows(np.flatnonzero(time % policy.config.unroll == 0), plan.length, plan.lookback)
        windows["reward"] = windows["env_reward"]
        return [{name: column[:, row] for name, column in windows.items()} for row in range(windows["edge"].shape[1])]

    def window(self, samples: list[Step]) -> Batch:
        device = self.policy.runtime.device
        return {name: torch.stack([sample[name] for sample in samples], 1).to(device) for name in samples[0]}


_FORMATS = {
    "transitions": Transitions,
    "pairs": Pairs,
    "rollouts": Rollouts,
    "sequences": Sequences,
    "episodes": Episodes,
}


def samples_of(policy: Policy) -> Transitions:
    return _FORMATS[policy.sample_format](policy)
