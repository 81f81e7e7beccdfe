"""What a policy with memory holds: the state that they carry between steps, and the sequences that they train on."""

from abc import ABC
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ding.accel.runtime import Runtime
from ding.config.settings import setting
from ding.core.errors import InputError
from ding.core.types import Batch, Columns, ReplayPlan
from ding.model.actions import ActionHead
from ding.model.recurrent import Memory
from ding.policy.batches import window_masks
from ding.policy.carried import Carrier
from ding.policy.replay_config import TDSettings
from ding.rl_utils.returns import Masks
from ding.rl_utils.sequences import fold_along_time, same_episode, sequence_priority


@dataclass(frozen=True, kw_only=True)
class SequenceSettings(TDSettings, ABC):
    """A subclass gives `burn_in` and `unroll` their keys."""

    burn_in: int
    unroll: int
    zero_init_states: bool = setting(
        "other.replay_buffer.zero_init_states",
        True,
        "Start each burn-in from a zero state. False starts it from the state that the actor had.",
    )


class Recurrence(Carrier):
    """Runs a `Memory` one step at a time to act, and over sequences to train.

    The state between steps is that of `memory`, the torso that acts, followed by the last action, encoded.

    A window is: one step for its action and reward, the burn-in, the trained steps, and n - 1 more for their targets.
    Rows of other episodes, on either side, are masked.
    """

    def __init__(self, memory: Memory, config: SequenceSettings, actions: ActionHead, runtime: Runtime) -> None:
        super().__init__({"memory": memory.state_size, "last_action": actions.size})
        self.memory, self.config, self.actions, self.runtime = memory, config, actions, runtime
        self.reads_reward = bool(config.reads_reward and memory.lstm and memory.reads.stop > actions.size)  # to act
        self._cut = runtime.capture(self._batches)

    # Acting.

    def step(self, features: Tensor, inputs: Batch) -> tuple[Tensor, Tensor]:
        """The memory's output for one choice, and its state after it. `inputs` are those of `decide`."""
        state, last_action = self.unpack(inputs["state"]).values()
        previous = torch.cat([last_action, inputs["prev_reward"][:, None]], -1)
        context, next_state = self.memory(features[None], previous[None], state)
        return context[0], next_state

    def decision(self, action: Tensor, next_state: Tensor, inputs: Batch) -> Batch:
        """What `decide` returns: the env's action, the state to carry on, and any state to store for a burn-in."""
        size = self.memory.state_size
        stored = {} if self.config.zero_init_states or not size else {"state": inputs["state"][:, :size].clone()}
        return {"action": action, "next_state": torch.cat([next_state, self.actions(action)], -1), **stored}

    def recall(self, state: Any, prev_action: ArrayLike | None, prev_reward: float | None) -> Columns:
        if not (carried := super().recall(state, prev_action, prev_reward)):
            return {}
        state, space = carried["state"], self.actions.space
        if prev_action is not None:
            action = np.array(prev_action, np.float32).reshape(1, *(space.shape or ()))
            state[:, self.memory.state_size :] = self.actions(self.runtime.tensor(action)).cpu().numpy()
        if prev_reward is None and self.reads_reward:
            raise InputError(
                f"This policy reads the last reward (policy.{self.config.reads_reward}), so give it prev_reward."
            )
        return carried

    # Training.

    def replay_plan(self) -> ReplayPlan:
        config = self.config
        return config.ring(config.burn_in + config.unroll + config.nstep, lookback=config.burn_in + 1)

    def sequences(self, window: Batch) -> Batch:
        """From scored windows to [time, batch, ...]. The networks read `obs` and `previous` once, from end to end."""
        config, first = self.config, self.config.burn_in + 1
        trained, present = slice(first, first + config.unroll), same_episode(window_masks(window, config).link, first)
        previous = torch.cat([self.actions(window["action"]), window["env_reward"][..., None]], -1)
        columns = {
            "obs": torch.cat([window["obs"][1 : first + 1], window["next_obs"][first:]]),
            "previous": previous * present[..., None],
            "burning": present[1:first],
            "action": window["action"][trained],
            **self.targets(window, config.nstep),
        }
        if "has_joined" in window:  # a memory stays empty until its agent joins the team
            columns["has_joined"] = torch.cat([window["has_joined"][1 : first + 1], window["has_joined_next"][first:]])
            columns["burning"] = columns["burning"] & columns["has_joined"][: first - 1]
        if "state" in window:  # a burn-in that is cut short starts with its episode, from zero
            columns["state"] = window["state"][1:2] * present[1:2, :, None]
        return columns | {name: window[name][trained] for name in ("weight", "obs_mask") if name in window}

    def targets(self, window: Batch, nstep: int) -> Batch:
        """What the target of each trained step is made of, and whether the step is `valid`, rather than padding."""
        config, mask, first = self.config, window_masks(window, self.config), self.config.burn_in + 1
        rows = slice(first, first + config.unroll + nstep - 1)
        reward, discount, last = fold_along_time(
            window["reward"][rows], Masks(mask.boot[rows], mask.link[rows]), config.discount_factor, nstep
        )
        valid = same_episode(mask.link[first : first + config.unroll], 0)
        columns = {"reward": reward * valid, "discount": discount * valid, "bootstrap": last + 1, "valid": valid}
        if "next_obs_mask" in window:
            columns["next_obs_mask"] = window["next_obs_mask"][rows].take_along_dim(last[..., None], 0)
        return columns

    @staticmethod
    def in_minibatches(columns: Batch, batch_size: int) -> Batch:
        """From [time, K * batch, ...] to [K, time, batch, ...]."""
        return {name: column.unflatten(1, (-1, batch_size)).transpose(0, 1) for name, column in columns.items()}

    def batches(self, window: Batch, batch_size: int) -> Batch:
        """The sequences in minibatches, [K, time, batch, ...]. A mean times `share` is the mean over valid steps."""
        return self._cut(window | {"minibatch": window["edge"][0, :batch_size]})  # a step's sizes come as shapes

    def _batches(self, window: Batch) -> Batch:
        batches = self.in_minibatches(self.sequences(window), len(window["minibatch"]))
        share = batches["share"] = batches["valid"] / batches["valid"].float().mean((1, 2), keepdim=True)
        return batches | {"weight": share * batches["weight"] if "weight" in batches else share}

    def unroll(self, memory: Memory, features: Tensor, batch: Batch, stored: bool = True) -> Tensor:
        """A memory's outputs from the first trained step on. The burn-in has no gradient."""
        burn_in, previous = self.config.burn_in, batch["previous"]
        zeros = features.new_zeros(features.shape[1], memory.state_size)
        state = batch["state"][0] if stored and "state" in batch else zeros
        if burn_in and memory.state_size:
            with torch.no_grad():
                _, state = memory(features[:burn_in], previous[:burn_in], state, batch["burning"])
        present = [batch["has_joined"][burn_in:]] if "has_joined" in batch else []
        return memory(features[burn_in:], previous[burn_in:], state, *present)[0]

    def trained(self, outputs: Tensor) -> Tensor:
        """The outputs of `unroll` for the trained steps."""
        return outputs[: self.config.unroll]

    @staticmethod
    def bootstrapped(outputs: Tensor, batch: Batch) -> Tensor:
        """For each trained step, the output of `unroll` that its target rests on."""
        return outputs.detach().gather(0, batch["bootstrap"][..., None].expand(-1, -1, outputs.shape[-1]))

    def priorities(self, error: Tensor, batch: Batch) -> Batch:
        """Each sequence's new priority, for `update` to return."""
        return {"priority": sequence_priority(error.detach(), batch["valid"])} if self.config.priority else {}
