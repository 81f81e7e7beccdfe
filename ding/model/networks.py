"""The default networks. Each takes flat features, and `head` arguments list the hidden widths of a head."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ding.model.layers import Layers, init_orthogonal
from ding.model.noisy import made_noisy, noise_sizes, through


class QNetwork(nn.Module):
    """A value for each action, with an optional dueling head (Wang et al., 2016).

    With `atoms`, it gives that many for each: [..., atom, action]. With `noisy`, the heads' layers take noise.
    """

    def __init__(
        self,
        layers: Layers,
        encoder: Sequence[int],
        head: Sequence[int],
        actions: int,
        dueling: bool,
        atoms: int = 0,
        noisy: bool = False,
    ) -> None:
        super().__init__()

        def make_head(outputs: int) -> nn.Sequential:
            stack = layers.mlp([encoder[-1], *head, outputs * (atoms or 1)])
            return made_noisy(stack) if noisy else stack

        self.encoder, self.atoms = layers.trunk(encoder), atoms
        self.advantage = make_head(actions)
        self.value = make_head(1) if dueling else None
        self._noise_sizes = noise_sizes(self)

    def forward(self, features: Tensor, noise: Tensor | None = None) -> Tensor:
        hidden, noises = self.encoder(features), None if noise is None else iter(noise.split(self._noise_sizes, -1))

        def output(head: nn.Sequential) -> Tensor:
            flat = through(head, hidden, noises)
            return flat.unflatten(-1, (self.atoms, -1)) if self.atoms else flat

        advantage = output(self.advantage)
        if self.value is None:
            return advantage
        return output(self.value) + advantage - advantage.mean(-1, keepdim=True)


class Visible(nn.Module):
    """Zeroes the features whose entry in `visible` is 0."""

    visible: Tensor

    def __init__(self, visible: Tensor) -> None:
        super().__init__()
        self.register_buffer("visible", visible, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.visible


class ActorCritic(nn.Module):
    """Logits or means, and state values, over one encoder or two. With two, the actor sees what is `visible`."""

    visible: Tensor | None

    def __init__(
        self,
        layers: Layers,
        encoder: Sequence[int],
        actor_head: Sequence[int],
        critic_head: Sequence[int],
        actions: int,
        *,
        share_encoder: bool,
        orthogonal: bool,
        visible: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("visible", visible, persistent=False)
        self.encoder = layers.trunk(encoder)
        self.critic_encoder = None if share_encoder else layers.trunk(encoder)
        self.actor_head = layers.mlp([encoder[-1], *actor_head, actions])
        self.critic_head = layers.mlp([encoder[-1], *critic_head, 1])
        self.log_std: nn.Parameter | None = None  # for continuous actions whose spread does not depend on the state
        if orthogonal:
            init_orthogonal(self, math.sqrt(2))
            init_orthogonal(self.actor_head[-1], 0.01)  # the first policy is close to uniform
            init_orthogonal(self.critic_head[-1], 1.0)

    def actor(self, features: Tensor) -> Tensor:
        return self.actor_head(self.encoder(features if self.visible is None else features * self.visible))

    def critic(self, features: Tensor) -> Tensor:
        encoder = self.encoder if self.critic_encoder is None else self.critic_encoder
        return self.critic_head(encoder(features)).squeeze(-1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if self.critic_encoder is not None:
            return self.actor(features), self.critic(features)
        hidden = self.encoder(features)
        return self.actor_head(hidden), self.critic_head(hidden).squeeze(-1)


class WithoutCritic(nn.Module):
    """Stands in for `ActorCritic` where no critic is learned: every state's value is the same."""

    log_std: nn.Parameter | None
    actor: Callable[[Tensor], Tensor]

    def critic(self, features: Tensor) -> Tensor:
        return features.new_zeros(features.shape[:-1])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(features), self.critic(features)


class ActorOnly(WithoutCritic):
    def __init__(
        self, layers: Layers, encoder: Sequence[int], head: Sequence[int], outputs: int, orthogonal: bool
    ) -> None:
        super().__init__()
        self.actor = actor = layers.trunk(encoder) + layers.mlp([encoder[-1], *head, outputs])
        self.log_std = None
        if orthogonal:
            init_orthogonal(actor, math.sqrt(2))
            init_orthogonal(actor[-1], 0.01)


class Actor(nn.Module):
    """`torso` reads features, and the module is then called on what that gives."""

    def __init__(
        self, layers: Layers, torso: nn.Module, sizes: Sequence[int], outputs: int, squash: bool = False
    ) -> None:
        super().__init__()
        self.torso, self.head = torso, layers.mlp([*sizes, outputs])
        if squash:
            self.head.append(nn.Tanh())

    def forward(self, context: Tensor) -> Tensor:
        return self.head(context)


class GaussianActor(nn.Module):
    """An actor that gives a mean and a log standard deviation for each action dimension."""

    def __init__(self, layers: Layers, torso: nn.Module, sizes: Sequence[int], actions: int) -> None:
        super().__init__()
        self.torso, self.hidden = torso, layers.hidden(sizes)
        self.mean = nn.Linear(sizes[-1], actions)
        self.log_std = nn.Linear(sizes[-1], actions)

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(context)
        return self.mean(hidden), self.log_std(hidden).clamp(-20, 2)


class Critics(nn.Module):
    """Independent estimates over one torso, with the widths of an action head's `critic_sizes`.

    They give Q(s, a) as [critic, ...], or without an action, the value of each action as [critic, ..., action].
    """

    def __init__(self, layers: Layers, torso: nn.Module, sizes: Sequence[int], twin: bool) -> None:
        super().__init__()
        self.torso, self.heads = torso, nn.ModuleList(layers.mlp(sizes) for _ in range(1 + twin))

    def forward(self, context: Tensor, action: Tensor | None = None) -> Tensor:
        if action is None:
            return torch.stack([head(context) for head in self.heads])
        pair = torch.cat([context, action], -1)
        return torch.stack([head(pair).squeeze(-1) for head in self.heads])
