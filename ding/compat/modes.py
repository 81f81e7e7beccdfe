"""`collect_mode`, `eval_mode` and `learn_mode`: a policy as DI-engine's scripts call it, one dict a step."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ding.compat.samples import as_window, train_samples
from ding.compat.steps import as_numpy, pack_all
from ding.compat.weights import load_weights
from ding.core.errors import InputError
from ding.policy.base import Policy
from ding.policy.offline.bc import BCPolicy
from ding.policy.on_policy.ppo import PPOPolicy
from ding.policy.on_policy.ppo_config import PPOConfig
from ding.policy.recurrent import RecurrentPolicy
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
        return self._policy.parts(self.training).state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_weights(self._policy, state, "state_dict", self.training)


class EvalMode(Mode):
    explores = False

    @torch.no_grad()
    def forward(self, data: Mapping[Any, Any], eps: float | None = None) -> dict[Any, dict[str, Any]]:
        """From each env's observation to its `action` and `logit`, and PPO's `value`."""
        policy, discrete = self._policy, self._policy.actions.enumerable
        obs = pack_all(list(data.values()), policy.spec)
        explore = self.explores and (policy.stochastic or eps is None or not discrete)
        inputs = policy.runtime.batch(policy._inputs(obs, explore))
        if eps and discrete and self.explores:
            inputs["noise"] = inputs["noise"] + policy.runtime.tensor(policy.epsilon_noise(len(obs), eps)).float()
        for row, env in enumerate(data):
            if env in self._states:
                inputs["state"][row] = policy.runtime.tensor(self._states[env])
        decision = policy.decide(inputs)
        if "next_state" in decision:
            self._states.update(zip(data, as_numpy(decision.pop("next_state")), strict=True))
        action = policy._for_env({"action": as_numpy(decision["action"])})["action"]
        decision |= self._outputs(inputs) | {"action": torch.from_numpy(action)}
        if discrete:
            decision["action"] = decision["action"][:, None]
        return {env: _row(decision, row) for row, env in enumerate(data)}

    def _outputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        policy = self._policy
        context = policy.step(inputs)[0] if isinstance(policy, RecurrentPolicy) else policy.context(inputs["obs"])
        if isinstance(policy, PPOPolicy):
            output, value = policy.network(context)
            return {"logit": policy.distribution(output).logit, "value": policy.scale(value)[:, None]}
        if hasattr(policy, "distribution"):
            return {"logit": policy.distribution(context).logit}
        return {"logit": policy.preference(context)}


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
        return train_samples(self._policy, list(transitions))


class LearnMode(Mode):
    training = True

    def forward(self, data: list[Step]) -> dict[str, Any] | list[dict[str, Any]]:
        """One update on all the samples, and its scalars. `ppo` makes its epochs, and returns a list."""
        policy, window = self._policy, as_window(self._policy, list(data))
        epochs = isinstance(policy.config, PPOConfig)
        try:
            policy.batch_size = policy.config.batch_size if epochs else len(data)
            if isinstance(policy, BCPolicy):
                results = [policy.apply({name: window[name] for name in ("obs", "action")})]
            elif isinstance(policy, PPOPolicy) and not epochs:
                with torch.no_grad():
                    batches = policy.prepare(window)
                results = [policy.apply({name: column[:1] for name, column in batches.items()})]
            else:
                results = [policy.learn(window) for _ in range(getattr(policy.replay_plan(1, True), "repeats", 1))]
        finally:
            policy.batch_size = policy.config.batch_size
        rate = {"cur_lr": policy.actor_optimizer.learning_rate.item()}
        scalars = [
            rate | {name: values[k].tolist() for name, values in result.items()}
            for result in results
            for k in range(len(next(iter(result.values()))))
        ]
        self._names = [name for name in scalars[0] if name != "priority"]
        return scalars if epochs else scalars[0]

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
