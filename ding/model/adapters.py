"""Adapters that make a user's `model=`, which keeps DI-engine's contracts, into the networks that a policy calls.

A policy lists them in `model_adapters`, under the names that its `build` adopts. docs/extending.md has the contracts.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from gymnasium.spaces import Box, flatdim
from torch import Tensor, nn

from ding.accel.cudnn import keep_weights_in_place
from ding.core.errors import InputError, describe
from ding.core.observations import children, image_shape, is_nested
from ding.core.spec import EnvSpec
from ding.model.actions import action_head
from ding.model.networks import WithoutCritic
from ding.model.quantiles import Quantiles, evenly_weighted


class Adapter(nn.Module):
    """Calls the model on flat features with any leading axes. The model is in training mode while gradients are on."""

    def __init__(self, module: nn.Module, spec: EnvSpec) -> None:
        super().__init__()
        head = action_head(spec.action_space)
        # A head as a submodule would have its buffers copied by every step of a target network.
        self.module, self.spec, self.head_class, self.action_size = module, spec, type(head), head.size
        self._trained = list(self.trained(module))

    def trained(self, module: Any) -> Iterable[nn.Parameter]:
        """The weights that this network's optimiser trains."""
        return module.parameters()

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        return iter(self._trained)

    def probe(self, features: Tensor) -> None:
        """Call the model once in each way that the policy will."""
        self(features)

    @property
    def torso(self) -> Any:
        return _unchanged

    def call(self, inputs: Any, **options: Any) -> Any:
        if self.module.training != torch.is_grad_enabled():
            self.module.train(torch.is_grad_enabled())
        return self.module(inputs, **options)

    def obs(self, features: Tensor) -> Any:
        """The features as one batch of observations."""
        return _shaped(features.reshape(-1, features.shape[-1]), self.spec.observation_space)

    def per_action(self, output: Tensor, features: Tensor) -> Tensor:
        """The model's output, with the leading axes of the features."""
        return output.reshape(*features.shape[:-1], self.action_size)

    def read_logit(self, logit: Any, features: Tensor) -> list[Tensor]:
        return [self.per_action(part, features) for part in self.head_class.read_logit(logit)]


def _unchanged(features: Tensor) -> Tensor:
    return features


def _shaped(features: Tensor, space: Any) -> Any:
    """Images are [channel, height, width] in [0, 1], Discrete values one-hot, and a Dict is a dict."""
    if is_nested(space):
        parts = children(space)
        split = features.split([flatdim(part) for part in parts.values()], -1)
        return {key: _shaped(values, part) for (key, part), values in zip(parts.items(), split, strict=True)}
    return features.unflatten(-1, image_shape(space) or space.shape or (1,)) if isinstance(space, Box) else features


class PlainAdapter(Adapter):
    """For a model that is called on observations alone, and gives logits, Q-values or an action."""

    def forward(self, features: Tensor, noise: None = None) -> Tensor:
        output = self.call(self.obs(features))
        output = output if isinstance(output, Tensor) else output[self.head_class.output_key]
        return self.per_action(output if isinstance(output, Tensor) else torch.cat(output, -1), features)


class CategoricalAdapter(Adapter):
    """For C51's model, whose `distribution` is [batch, action, atom]."""

    def forward(self, features: Tensor, noise: None = None) -> Tensor:
        return (self.call(self.obs(features))["distribution"].mT + 1e-12).log()


class FixedQuantilesAdapter(Adapter):
    """For QR-DQN's model, whose `q` is [batch, action, quantile]."""

    def forward(self, features: Tensor, noise: None = None, fractions: None = None) -> Quantiles:
        return evenly_weighted(self.call(self.obs(features))["q"].mT)


class ImplicitQuantilesAdapter(Adapter):
    """For IQN's model, which draws its own `quantiles`, [quantile * batch, 1]. Its `q` is [quantile, batch, action]."""

    def forward(self, features: Tensor, noise: None = None, fractions: Tensor | None = None) -> Quantiles:
        output = self.call(self.obs(features))
        return evenly_weighted(output["q"].transpose(0, 1), output["quantiles"].reshape(output["q"].shape[:2]).T)


class ProposedQuantilesAdapter(Adapter):
    """For FQF's model. Its `quantiles` run from 0 to 1, `q` is at their midpoints, and `q_tau_i` at the inner ones."""

    def forward(self, features: Tensor, noise: None = None, fractions: None = None) -> Quantiles:
        output = self.call(self.obs(features))
        starts, ends = output["quantiles"][:, :-1], output["quantiles"][:, 1:]
        return Quantiles(output["q"], (starts + ends).detach() / 2, ends - starts, ends[:, :-1], output["q_tau_i"])


class ActorCriticAdapter(Adapter):
    """Stands in for `ActorCritic`. A continuous actor's output is its mean, then its log standard deviation."""

    log_std = None

    def probe(self, features: Tensor) -> None:
        for call in (self, self.actor, self.critic):
            call(features)

    def actor(self, features: Tensor) -> Tensor:
        return self._joined(self.call(self.obs(features), mode="compute_actor")["logit"], features)

    def critic(self, features: Tensor) -> Tensor:
        return self.call(self.obs(features), mode="compute_critic")["value"].reshape(features.shape[:-1])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        output = self.call(self.obs(features), mode="compute_actor_critic")
        return self._joined(output["logit"], features), output["value"].reshape(features.shape[:-1])

    def _joined(self, logit: Any, features: Tensor) -> Tensor:
        parts = self.read_logit(logit, features)
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


class ActorOnlyAdapter(WithoutCritic, ActorCriticAdapter):  # type: ignore[misc]
    """For a model that is called on observations alone, and gives a stochastic actor's `logit`."""

    def actor(self, features: Tensor) -> Tensor:
        return self._joined(self.call(self.obs(features))["logit"], features)


class ActorAdapter(Adapter):
    """Stands in for a deterministic `Actor`. An encoder that it shares with the critics is theirs to train."""

    def trained(self, module: Any) -> Iterable[nn.Parameter]:
        shared = set(module.critic.parameters())
        return (weight for weight in module.actor.parameters() if weight not in shared)

    def forward(self, features: Tensor) -> Any:
        return self.per_action(self.call(self.obs(features), mode="compute_actor")["action"], features)


class SoftActorAdapter(ActorAdapter):
    """Stands in for an action head's `soft_actor`."""

    def forward(self, features: Tensor) -> Any:
        parts = self.read_logit(self.call(self.obs(features), mode="compute_actor")["logit"], features)
        return parts[0] if len(parts) == 1 else tuple(parts)


class MeanAdapter(SoftActorAdapter):
    """Stands in for a deterministic `Actor`, with the greedy action of a model that was made for SAC."""

    def forward(self, features: Tensor) -> Any:
        return super().forward(features)[0].tanh()


class CriticsAdapter(Adapter):
    """Stands in for `Critics`."""

    def trained(self, module: Any) -> Iterable[nn.Parameter]:
        return module.critic.parameters()

    def probe(self, features: Tensor) -> None:
        self.head_class.q_value(self, features, features.new_zeros(len(features), self.action_size))

    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        obs = self.obs(features)
        inputs = obs if action is None else {"obs": obs, "action": action.reshape(-1, action.shape[-1])}
        values = self.call(inputs, mode="compute_critic")["q_value"]
        parts = [values] if isinstance(values, Tensor) else values
        if action is None:
            return torch.stack([self.per_action(part, features) for part in parts])
        return torch.stack([part.reshape(features.shape[:-1]) for part in parts])


class CategoricalCriticAdapter(CriticsAdapter):
    """For D4PG's model, whose critic gives the `distribution` of its atoms."""

    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        output = self.call({"obs": self.obs(features), "action": action}, mode="compute_critic")
        return (output["distribution"].reshape(1, len(features), -1) + 1e-12).log()


class RecurrentAdapter(Adapter):
    """Stands in for `RecurrentQNetwork`. The model is all torso: its outputs are already the action values."""

    def probe(self, features: Tensor) -> None:
        """Its first call also shows the shape of its state."""
        output = self.call({"obs": self.obs(features), "prev_state": [None] * len(features)}, inference=True)
        self._state_shape = output["next_state"][0]["h"].shape
        self.state_size = 2 * self._state_shape.numel()
        self(features.expand(2, -1, -1), None, features.new_zeros(len(features), self.state_size))

    @property
    def torso(self) -> Any:
        return self

    def forward(self, features: Tensor, *memory: Any) -> Any:
        """With one argument it is the head, and with those of `Memory` it is the torso."""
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


def adapt(
    module: Any, adapters: Mapping[str, type[Adapter]], policy_type: str, spec: EnvSpec, device: torch.device
) -> dict[str, Adapter]:
    """Each network is tried once, so that a broken contract is refused before the run starts."""
    if not isinstance(module, nn.Module):
        raise InputError(f"model must be a torch.nn.Module, not {module!r}.")
    if not adapters:
        raise InputError(
            f"model= is not supported for {policy_type!r}, which declares no model_adapters. "
            "Describe the network under policy.model."
        )
    if device.type == "cuda":
        keep_weights_in_place(module)
    features = torch.zeros(2, flatdim(spec.observation_space), device=device)
    try:
        with torch.no_grad():
            networks = {name: adapter(module.to(device), spec) for name, adapter in adapters.items()}
            for network in networks.values():
                network.probe(features)
    except InputError:
        raise
    except Exception as error:  # the user's model can raise anything
        raise InputError(
            f"model does not keep the contract of {policy_type!r} on {spec.name} (docs/extending.md). "
            + describe(error)
        ) from error
    return networks
