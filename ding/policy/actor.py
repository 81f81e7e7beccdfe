"""Turns observations into an env's actions. Collecting, evaluating, serving and export all use it."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

from ding.accel.runners import EagerRunner, to_device
from ding.core.choices import MaskFormat
from ding.core.conformance import Misfit
from ding.core.errors import InputError
from ding.core.observations import Packer, part_at
from ding.core.types import Batch, Columns
from ding.model.spaces import mask_in
from ding.utils.log import logger

T = TypeVar("T", np.ndarray, torch.Tensor)

_MOST_STARTS = 10


class Actor:
    """A policy's `act`. `carried` holds a memory's `state` and `prev_reward`, and any `obs_mask`."""

    def __init__(self, policy: Any) -> None:
        self._policy, self._spec, self._packer = policy, policy.spec, Packer(policy.spec.observation_space)
        self._decide, self._mask_paths = policy.runtime.capture(policy.decide), policy.spec.mask_paths
        self.needs_mask = False  # whether it has been given masks beside its observations, so that users must give them
        self._starts, self._has_warned = 0, False  # the calls of `single` since one was given a state

    def __call__(self, obs: np.ndarray, explore: bool, **carried: np.ndarray) -> Columns:
        """For packed observations, [env, ...]: the `action` column, and any extras."""
        if "obs_mask" in carried:
            self.needs_mask = True
        if explore and (action := self._policy.random_action(len(obs))) is not None:
            return self._for_env({"action": action})
        return self._for_env(self._decide.on_arrays(self.inputs(obs, explore, **carried)))

    def on_tensors(self, obs: torch.Tensor, explore: bool, **carried: torch.Tensor) -> Batch:
        """The same for a simulator's observations. Only noise comes from the host, and nothing waits for the device."""
        policy, count, runtime = self._policy, len(obs), self._policy.runtime
        self.needs_mask |= "obs_mask" in carried
        if explore and (action := policy.random_action(count)) is not None:
            return {"action": to_device(action, obs.device)}
        drawn = policy.extra_inputs(count, explore)
        drawn |= policy.carrier.blank(count) if policy.carrier and "state" not in carried else {}
        noise = policy.noise(count) if explore else np.zeros((count, policy.actions.size))
        given = {name: column.to(runtime.device) for name, column in {"obs": obs, **carried}.items()}
        if self._mask_paths:
            given["obs_mask"] = mask_in(given["obs"], self._spec)
        inputs = self.inputs_with(
            given.pop("obs"), runtime.tensor(noise.astype(np.float32)), given | runtime.batch(drawn)
        )
        return {name: column.to(obs.device) for name, column in self._decide(inputs).items()}

    def inputs(self, obs: np.ndarray, explore: bool, **carried: np.ndarray) -> Columns:
        """Those of the policy's `decide`. Without a `state`, episodes start."""
        policy, count = self._policy, len(obs)
        carried |= policy.extra_inputs(count, explore)
        noise = policy.noise(count) if explore else np.zeros((count, policy.actions.size))
        if policy.carrier:
            carried |= policy.carrier.hints(carried["state"]) if "state" in carried else policy.carrier.blank(count)
        if "obs_mask" not in carried and self._mask_paths:
            carried["obs_mask"] = mask_in(torch.from_numpy(obs), self._spec).numpy()
        return self.inputs_with(obs, noise.astype(np.float32), carried)

    def inputs_with(self, obs: T, noise: T, carried: dict[str, T]) -> dict[str, T]:
        """The same from given parts, which in an export are tensors."""
        if "obs_mask" not in carried and self.needs_mask:
            raise InputError(
                "This policy was trained with masks of legal actions, and without one would take illegal ones. "
                "Give compute_single_action the env's as action_mask=."
            )
        if "obs_mask" in carried and not self._policy.heeds_masks:
            raise InputError(
                f"The env {self._spec.name} gives a mask of legal actions, but {self._policy.type_name!r} does not "
                "declare heeds_masks, so it would take illegal ones. To ignore the mask, set env.use_action_mask=False."
            )
        return {"obs": obs, "noise": noise, **carried}

    def single(
        self, obs: Any, state: Any, prev_action: ArrayLike | None, prev_reward: float | None, explore: bool, mask: Any
    ) -> tuple[Any, Any, dict[str, Any]]:
        """`Policy.compute_single_action`. It is eager, since a capture would stall the first call."""
        policy = self._policy
        if policy.unread and isinstance(obs, Mapping):
            obs = {**obs, **{key: self._stand_ins[key] for key in policy.unread}}
        try:
            batch = self._packer.pack_one(obs)
        except (TypeError, ValueError) as error:
            raise InputError(f"The observation does not fit the env {self._spec.name}: {error}.") from None
        carried = self._recall(state, prev_action, prev_reward) if policy.carrier else {}
        if mask is None and self._mask_paths:
            mask = [part_at(obs, path) for path in self._mask_paths]
        try:
            carried |= {} if mask is None else {"obs_mask": MaskFormat(self._spec.action_space).read(mask)[None]}
        except Misfit as error:
            raise InputError(f"The policy cannot act in the env {self._spec.name}: {error}.") from None
        decision = EagerRunner(policy.decide).run_arrays(self.inputs(batch, explore, **carried), policy.runtime.device)
        info = {name: column[0] for name, column in self._for_env(decision).items()}
        return policy.actions.single(info.pop("action")), info.pop("next_state", None), info | policy.remarks(batch)

    @cached_property
    def _stand_ins(self) -> Any:
        """Any values will do for the parts of an observation that are not read."""
        return copy.deepcopy(self._spec.observation_space).sample()

    def _recall(self, state: Any, prev_action: ArrayLike | None, prev_reward: float | None) -> Columns:
        """Many starts in a row cannot be refused, since as many envs may be starting side by side."""
        self._starts = self._starts + 1 if state is None else 0
        if self._starts == _MOST_STARTS * self._policy.agent_count and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "compute_single_action was called %d times in a row with state=None. Each such call starts an episode, "
                "so the policy loses its history, its memory and its plan. Pass the state back, as in "
                "action, state, info = policy.compute_single_action(obs, state).",
                _MOST_STARTS,
            )
        return self._policy.carrier.recall(state, prev_action, prev_reward)

    def _for_env(self, columns: Columns) -> Columns:
        columns["action"] = self._policy.actions.in_env_dtype(columns["action"])
        return columns
