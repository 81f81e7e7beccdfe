"""The default networks. Each takes flat features, and `head` arguments list the hidden widths of a head."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ding.model.layers import Layers, init_orthogonal


class QNetwork(nn.Module):
    """A value for each action, with an optional dueling head (Wang et al., 2016)."""

    def __init__(
        self, layers: Layers, encoder: Sequence[int], head: Sequence[int], actions: int, dueling: bool
    ) -> None:
        super().__init__()
        self.encoder = layers.hidden(encoder)
        self.advantage = layers.mlp([encoder[-1], *head, actions])
        self.value = layers.mlp([encoder[-1], *head, 1]) if dueling else None

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.encoder(features)
        advantage = self.advantage(hidden)
        if self.value is None:
            return advantage
        return self.value(hidden) + advantage - advantage.mean(-1, keepdim=True)


class ActorCritic(nn.Module):
    """Logits or means, and state values, over one encoder or two."""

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
    ) -> None:
        super().__init__()
        self.encoder = layers.hidden(encoder)
        self.critic_encoder = None if share_encoder else layers.hidden(encoder)
        self.actor_head = layers.mlp([encoder[-1], *actor_head, actions])
        self.critic_head = layers.mlp([encoder[-1], *critic_head, 1])
        if orthogonal:
            init_orthogonal(self, math.sqrt(2))
            init_orthogonal(self.actor_head[-1], 0.01)  # the first policy is close to uniform
            init_orthogonal(self.critic_head[-1], 1.0)

    def actor(self, features: Tensor) -> Tensor:
        return self.actor_head(self.encoder(features))

    def critic(self, features: Tensor) -> Tensor:
        encoder = self.encoder if self.critic_encoder is None else self.critic_encoder
        return self.critic_head(encoder(features)).squeeze(-1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if self.critic_encoder is not None:
            return self.actor(features), self.critic(features)
        hidden = self.encoder(features)
        return self.actor_head(hidden), self.critic_head(hidden).squeeze(-1)


class GaussianActor(nn.Module):
    """A mean and a log standard deviation for each action dimension."""

    def __init__(self, layers: Layers, sizes: Sequence[int], actions: int) -> None:
        super().__init__()
        self.encoder = layers.hidden(sizes)
        self.mean = nn.Linear(sizes[-1], actions)
        self.log_std = nn.Linear(sizes[-1], actions)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.encoder(features)
        return self.mean(hidden), self.log_std(hidden).clamp(-20, 2)


class Critics(nn.ModuleList):
    """Independent estimates of Q(s, a), as [critic, batch]."""

    def __init__(self, layers: Layers, sizes: Sequence[int], count: int) -> None:
        super().__init__(layers.mlp([*sizes, 1]) for _ in range(count))

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        pair = torch.cat([features, action], -1)
        return torch.stack([critic(pair).squeeze(-1) for critic in self])
