"""A user's `model=`, which keeps DI-engine's contracts, as the networks that our policies call."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from gymnasium.spaces import Box, Discrete, flatdim
from torch import Tensor, nn

from ding.accel.cudnn import keep_weights_in_place
from ding.core.errors import InputError, describe
from ding.core.observations import children, image_shape, is_nested
from ding.core.spec import EnvSpec
from ding.policy.base import OwnModel


class _Adapter(nn.Module):
    """Calls the model on flat features with any leading axes. The model is in training mode while gradients are on."""

    def __init__(self, module: nn.Module, spec: EnvSpec, trained: Iterable[nn.Parameter] | None = None) -> None:
        super().__init__()
        self.module, self.spec = module, spec
        self._trained = list(module.parameters() if trained is None else trained)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """Those that this network's optimiser trains."""
        return iter(self._trained)

    @property
    def torso(self) -> Any:
        return _unchanged

    def call(self, inputs: Any, **options: Any) -> Any:
        if self.module.training != torch.is_grad_enabled():
            self.module.train(torch.is_grad_enabled())
        return self.module(inputs, **options)

    def obs(self, features: Tensor) -> Any:
        return _shaped(features.reshape(-1, features.shape[-1]), self.spec.observation_space)

    def per_action(self, output: Tensor, features: Tensor) -> Tensor:
        return output.reshape(*features.shape[:-1], flatdim(self.spec.action_space))


def _unchanged(features: Tensor) -> Tensor:
    return features


def _shaped(features: Tensor, space: Any) -> Any:
    """Images are [channel, height, width] in [0, 1], Discrete values one-hot, and a Dict is a dict."""
    if is_nested(space):
        parts = children(space)
        split = features.split([flatdim(part) for part in parts.values()], -1)
        return {key: _shaped(values, part) for (key, part), values in zip(parts.items(), split, strict=True)}
    return features.unflatten(-1, image_shape(space) or space.shape or (1,)) if isinstance(space, Box) else features


class _Plain(_Adapter):
    """For `dqn` and `bc`."""

    def forward(self, features: Tensor) -> Tensor:
        output = self.call(self.obs(features))
        name = "logit" if isinstance(self.spec.action_space, Discrete) else "action"
        return self.per_action(output if isinstance(output, Tensor) else output[name], features)


class _ActorCritic(_Adapter):
    """For PPO. A continuous actor's output is its mean, then its log standard deviation."""

    def _output(self, logit: Any, features: Tensor) -> Tensor:
        if isinstance(self.spec.action_space, Discrete):
            return self.per_action(logit, features)
        return torch.cat([self.per_action(part, features) for part in _gaussian(logit)], -1)

    def actor(self, features: Tensor) -> Tensor:
        return self._output(self.call(self.obs(features), mode="compute_actor")["logit"], features)

    def critic(self, features: Tensor) -> Tensor:
        return self.call(self.obs(features), mode="compute_critic")["value"].reshape(features.shape[:-1])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        output = self.call(self.obs(features), mode="compute_actor_critic")
        return self._output(output["logit"], features), output["value"].reshape(features.shape[:-1])


def _gaussian(logit: Any) -> tuple[Tensor, Tensor]:
    mean, sigma = (logit["mu"], logit["sigma"]) if isinstance(logit, dict) else logit
    return mean, sigma.log().expand_as(mean)


class _Actor(_Adapter):
    """For the SACs, TD3 and DDPG."""

    def forward(self, features: Tensor) -> Any:
        output = self.call(self.obs(features), mode="compute_actor")
        if "logit" not in output:
            return self.per_action(output["action"], features)
        if isinstance(self.spec.action_space, Discrete):
            return self.per_action(output["logit"], features)
        return tuple(self.per_action(part, features) for part in _gaussian(output["logit"]))


class _Critics(_Adapter):
    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        obs = self.obs(features)
        inputs = obs if action is None else {"obs": obs, "action": action.reshape(-1, action.shape[-1])}
        values = self.call(inputs, mode="compute_critic")["q_value"]
        parts = [values] if isinstance(values, Tensor) else values
        if action is None:
            return torch.stack([self.per_action(part, features) for part in parts])
        return torch.stack([part.reshape(features.shape[:-1]) for part in parts])


class _Recurrent(_Adapter):
    """For `r2d2`. The model is all torso: its outputs are already the action values."""

    def __init__(self, module: nn.Module, spec: EnvSpec, features: Tensor) -> None:
        super().__init__(module, spec)
        state = self.call({"obs": self.obs(features), "prev_state": [None] * len(features)}, inference=True)[
            "next_state"
        ]
        self._state_shape = state[0]["h"].shape
        self.state_size = 2 * self._state_shape.numel()

    @property
    def torso(self) -> Any:
        return self

    def forward(self, features: Tensor, *memory: Any) -> Any:
        """As the head, with one argument; as the torso, with those of `Memory`."""
        if not memory:
            return features
        _, state, *masked = memory
        if masked:  # a burn-in: the state stays as it is through padding
            for step, present in zip(features, masked[0], strict=True):
                state = torch.where(present[:, None], self(step[None], None, state)[1], state)
            return None, state
        before = [dict(zip("hc", row.view(2, *self._state_shape), strict=True)) for row in state.contiguous()]
        acting = len(features) == 1
        obs = _shaped(features[0] if acting else features, self.spec.observation_space)
        output = self.call({"obs": obs, "prev_state": before}, inference=acting)
        after = torch.stack([torch.cat([row["h"].flatten(), row["c"].flatten()]) for row in output["next_state"]])
        return self.per_action(output["logit"], features), after


def adapt(module: Any, policy_type: str, spec: EnvSpec, device: torch.device) -> OwnModel:
    """Tries each network once, so that a broken contract is refused before the run starts."""
    if not isinstance(module, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {module!r}.")
    if device.type == "cuda":
        keep_weights_in_place(module)
    features = torch.zeros(2, flatdim(spec.observation_space), device=device)
    try:
        with torch.no_grad():
            return OwnModel(module, _networks(module.to(device), policy_type, spec, features))
    except InputError:
        raise
    except Exception as error:  # the user's model can raise anything
        raise InputError(
            f"model does not keep the contract of {policy_type!r} on {spec.name} (docs/extending.md). "
            + describe(error)
        ) from error


def _networks(module: Any, policy_type: str, spec: EnvSpec, features: Tensor) -> dict[str, nn.Module]:
    if policy_type in ("dqn", "bc"):
        (plain := _Plain(module, spec))(features)
        return {"q" if policy_type == "dqn" else "network": plain}
    if policy_type in ("ppo", "ppo_offpolicy"):
        both = _ActorCritic(module, spec)
        both(features), both.actor(features), both.critic(features)
        return {"network": both}
    if policy_type == "r2d2":
        recurrent = _Recurrent(module, spec, features)
        recurrent(features.expand(2, -1, -1), None, features.new_zeros(2, recurrent.state_size))
        return {"q": recurrent}
    if policy_type not in ("sac", "discrete_sac", "td3", "ddpg"):
        raise InputError(f"model= is not supported for {policy_type!r}. Describe the network under policy.model.")
    critics = _Critics(module, spec, module.critic.parameters())
    shared = set(critics.parameters())  # an encoder that both use is the critics' to train
    actor = _Actor(module, spec, (weight for weight in module.actor.parameters() if weight not in shared))
    actor(features)
    critics(features, None if policy_type == "discrete_sac" else features.new_zeros(2, flatdim(spec.action_space)))
    return {"actor": actor, "critics": critics}
