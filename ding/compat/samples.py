"""DI-engine's training samples: made from transitions, and turned back into the windows that policies learn from."""

import math

import numpy as np
import torch

from ding.compat.steps import as_numpy, fold_steps, to_columns
from ding.core.types import Batch, RingPlan
from ding.data.replay.ring import RingReplay
from ding.policy.base import Policy
from ding.policy.on_policy.ppo import PPOPolicy
from ding.policy.recurrent import RecurrentPolicy
from ding.reward_model.protocol import Step
from ding.rl_utils.returns import gae


@torch.no_grad()
def train_samples(policy: Policy, steps: list[Step]) -> list[Step]:
    if isinstance(policy, RecurrentPolicy):
        return _sequences(policy, steps)
    if isinstance(policy, PPOPolicy):
        window, config = as_window(policy, steps), policy.config
        value, next_value = policy.scale(policy.values(policy.network.critic, window))
        advantage = gae(
            window["reward"], value, next_value, policy.masks(window), config.discount_factor, config.gae_lambda
        )
        ends = (window["edge"] | window["terminated"] | window["truncated"]).flatten().tolist()
        return [
            {**step, "adv": adv.cpu(), "traj_flag": end} for step, adv, end in zip(steps, advantage, ends, strict=True)
        ]
    nstep = getattr(policy.config, "nstep", 1)
    return steps if nstep == 1 else fold_steps(steps, nstep, policy.config.discount_factor)


def _sequences(policy: RecurrentPolicy, steps: list[Step]) -> list[Step]:
    """Each is one of our own windows, [time, ...]. Every step is trained in one of them."""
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


def as_window(policy: Policy, samples: list[Step]) -> Batch:
    runtime = policy.runtime
    if isinstance(policy, RecurrentPolicy):
        return {name: torch.stack([sample[name] for sample in samples], 1).to(runtime.device) for name in samples[0]}
    columns = to_columns(samples, policy.spec)
    if isinstance(policy, PPOPolicy):  # one long rollout
        columns["edge"] = np.array([*(bool(sample.get("traj_flag")) for sample in samples[:-1]), True])
        window = runtime.batch({name: column[:, None] for name, column in columns.items()})
        return window | {"reward": window["env_reward"], **_behaviour(policy, samples, window)}

    # Each sample as a window of as many rows as it has rewards. The last real one carries its end.
    rewards = np.array([as_numpy(sample.get("reward", 0)).ravel() for sample in samples], np.float32).T
    gamma, length = policy.config.discount_factor, len(rewards)
    discounts = [as_numpy(sample.get("value_gamma", gamma**length)).item() for sample in samples]
    real = [round(math.log(discount, gamma)) if 0 < gamma < 1 else length for discount in discounts]
    edge = np.arange(length)[:, None] >= np.array(real) - 1
    columns = {name: np.repeat(column[None], length, 0) for name, column in columns.items()}
    columns |= {name: columns[name] & edge for name in ("terminated", "truncated")}
    weight = np.tile(np.array([as_numpy(sample.get("IS", 1)).item() for sample in samples], np.float32), (length, 1))
    return runtime.batch(columns | {"reward": rewards, "edge": edge, "weight": weight})


@torch.no_grad()
def _behaviour(policy: PPOPolicy, samples: list[Step], window: Batch) -> Batch:
    """What was sampled, and how likely it was. A sample that does not say is taken for the current policy's."""
    if all("log_prob" in sample and "sample" in sample for sample in samples):
        columns = {name: torch.stack([sample[name] for sample in samples]) for name in ("sample", "log_prob")}
        return {name: column[:, None].to(policy.runtime.device) for name, column in columns.items()}
    sample = policy.actions.from_env(window["action"])
    return {"sample": sample, "log_prob": policy.log_prob(window["obs"], window["action"])}
