"""`collect_mode`, `eval_mode` and `learn_mode`: a policy as DI-engine's scripts call it, one dict a step."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ding.accel.flat import FlatOptimizer
from ding.compat.samples import samples_of
from ding.compat.steps import as_numpy, pack_all
from ding.compat.weights import load_weights
from ding.core.errors import InputError
from ding.core.observations import is_nested
from ding.model.actions import ChoiceHead
from ding.policy.base import Policy
from ding.policy.exploration import epsilon_noise
from ding.reward_model.protocol import Step


class Mode:
    training = False

    def __init__(self, policy: Policy, attributes: dict[str, Any]) -> None:
        self._policy, self._attributes = policy, attributes
        self._states: dict[Any, np.ndarray] = {}  # by env id, for a policy with memory

    def reset(self, data_id: Iterable[Any] | None = None) -> None:
        """Start these envs, or all, on a new episode."""
        for env in list(self._states) if data_id is None else data_id:
            self._states.pop(env, None)

    def get_attribute(self, name: str) -> Any:
        """What `set_attribute` was given, or a setting by its last name."""
        known = {**vars(self._policy.config), "device": self._policy.runtime.device.type, **self._attributes}
        if name not in known:
            raise InputError(f"The policy has no attribute {name!r}. It has: {', '.join(sorted(known))}.")
        return known[name]

    def set_attribute(self, name: str, value: Any) -> None:
        """Keeps a value for `get_attribute`. A built policy's settings do not change."""
        self._attributes[name] = value

    def state_dict(self) -> dict[str, Any]:
        """A copy on the CPU, which later training does not change."""
        return self._policy.parts(self.training).state_dict() | (
            {"needs_mask": True} if self._policy.act.needs_mask else {}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_weights(self._policy, state, "state_dict", self.training)


class EvalMode(Mode):
    explores = False

    @torch.no_grad()
    def forward(self, data: Mapping[Any, Any], eps: float | None = None) -> dict[Any, dict[str, Any]]:
        """From each env's observation to its `action` and `logit`, and PPO's `value`."""
        policy, by_index = self._policy, isinstance(self._policy.actions, ChoiceHead)
        if policy.recurrence and policy.recurrence.reads_reward:
            raise InputError(
                f"This policy reads the last reward (policy.{policy.config.reads_reward}), which forward is not given. "
                "Use compute_single_action, with prev_reward."
            )
        obs = pack_all(list(data.values()), policy.spec.observation_space)
        explore = self.explores and (policy.stochastic or eps is None or not by_index)
        inputs = policy.runtime.batch(policy.act.inputs(obs, explore))
        if eps and by_index and self.explores:
            noise = epsilon_noise(policy.rng, len(obs), policy.actions.size, eps)
            inputs["noise"] = inputs["noise"] + policy.runtime.tensor(noise).float()
        for row, env in enumerate(data):
            if env in self._states:
                inputs["state"][row] = policy.runtime.tensor(self._states[env])
        decision = policy.decide(inputs)
        if "next_state" in decision:
            self._states.update(zip(data, as_numpy(decision.pop("next_state")), strict=True))
        action = policy.actions.in_env_dtype(as_numpy(decision["action"]))
        decision |= self._outputs(inputs) | {"action": torch.from_numpy(action)}
        if policy.actions.enumerable:
            decision["action"] = decision["action"][:, None]
        rows = {env: _row(decision, row) for row, env in enumerate(data)}
        for row in rows.values() if is_nested(policy.spec.action_space) else ():
            row["action"] = policy.actions.single(row["action"].numpy())
        return rows

    def _outputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        policy, features = self._policy, self._policy.encoder(inputs["obs"])
        return policy.network_outputs(policy.recurrence.step(features, inputs)[0] if policy.recurrence else features)


def _row(value: Any, row: int) -> Any:
    if isinstance(value, dict):
        return {name: _row(part, row) for name, part in value.items()}
    return [_row(part, row) for part in value] if isinstance(value, list) else value[row].cpu()


class CollectMode(EvalMode):
    explores = True

    def process_transition(self, obs: Any, policy_output: Mapping[str, Any], timestep: Any) -> Step:
        ends = {
            "done": bool(timestep.done),
            "truncated": bool(timestep.done and timestep.info.get("TimeLimit.truncated")),
        }
        reward = torch.tensor([as_numpy(timestep.reward).item()], dtype=torch.float32)
        return {**policy_output, "obs": obs, "next_obs": timestep.obs, "reward": reward, **ends}

    def get_train_sample(self, transitions: list[Step]) -> list[Step]:
        """From one env's steps, in order, to what `learn_mode.forward` takes."""
        return samples_of(self._policy).make(list(transitions))


class LearnMode(Mode):
    training = True

    def forward(self, data: list[Step]) -> dict[str, Any] | list[dict[str, Any]]:
        """One update on all the samples, and its scalars. `ppo` makes its epochs, and returns a list."""
        policy, samples = self._policy, samples_of(self._policy)
        policy.runtime.adopt_changes()
        results = samples.learn(list(data))
        optimizers = getattr(policy, "actor_optimizer", None), *policy.training_state.values()
        rates = [part.learning_rate.item() for part in optimizers if isinstance(part, FlatOptimizer)]
        rate = {"cur_lr": rates[0]} if rates else {}
        scalars = [
            rate | {name: values[k].tolist() for name, values in result.items()}
            for result in results
            for k in range(len(next(iter(result.values()))))
        ]
        self._names = [name for name in scalars[0] if name != "priority"]
        return scalars if samples.makes_epochs else scalars[0]

    def monitor_vars(self) -> list[str]:
        """The scalars that the latest `forward` returned."""
        return getattr(self, "_names", ["cur_lr"])

    def info(self) -> str:
        return repr(self._policy.model)


class Modes(NamedTuple):
    collect: CollectMode
    eval: EvalMode
    learn: LearnMode


def modes_of(policy: Policy) -> Modes:
    attributes: dict[str, Any] = {}
    return Modes(CollectMode(policy, attributes), EvalMode(policy, attributes), LearnMode(policy, attributes))
