"""C51 (Bellemare et al., 2017). With priorities, n steps and noisy layers, it is Rainbow (Hessel et al., 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ding.config.settings import default
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.adapters import CategoricalAdapter
from ding.policy.batches import td_priorities
from ding.policy.categorical import Support, SupportSettings
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class C51Config(SupportSettings, DQNConfig):
    pass


@POLICY_REGISTRY.register("c51")
class C51Policy(DQNPolicy[C51Config]):
    """DQN that learns the probabilities of evenly spaced returns."""

    Config: ClassVar[type[C51Config]] = C51Config
    model_adapters = {"q": CategoricalAdapter}  # noqa: RUF012

    def build(self) -> None:
        super().build()
        self.support = self.adopt("support", Support(self.config))

    def make_network(self, encoder: Sequence[int]) -> nn.Module:
        return self.q_network(encoder, atoms=self.config.atoms)

    def probabilities(self, network: nn.Module, features: Tensor, noise: Tensor | None) -> Tensor:
        """[batch, atom, action]."""
        return network(features, noise).softmax(-2)

    def values(self, network: nn.Module, features: Tensor, noise: Tensor | None = None) -> Tensor:
        return (self.probabilities(network, features, noise) * self.support.atoms()[:, None]).sum(-2)

    def network_outputs(self, features: Tensor) -> dict[str, Any]:
        return super().network_outputs(features) | {"distribution": self.probabilities(self.q, features, None).mT}

    def learn(self, window: Batch) -> Batch:
        updates, metrics = self.runtime.clock.train_iter, super().learn(window)
        self.support.warn_of_clipping(metrics["clipped_share"], updates)
        return metrics

    def copy_to_target(self) -> None:
        super().copy_to_target()
        self.support.follow(1.0)

    def update(self, batch: Batch) -> Batch:
        with torch.no_grad():
            features = self.encoder(batch["next_obs"])
            lagging = self.probabilities(self.target.network, features, batch.get("target_noise"))
            later = self.actions.taken(lagging, self.next_action(features, batch)[:, None])
        every = self.probabilities(self.q, self.encoder(batch["obs"]), batch.get("weight_noise"))
        now = self.actions.taken(every, self.actions(batch["action"])[:, None])
        error, clipped = self.support.cross_entropy((now + 1e-8).log(), later, batch)
        loss, value = weighted_mean(error, batch.get("weight")), (now * self.support.atoms()).sum(-1)

        self.optimizer.step(loss)
        return {"total_loss": loss, "q_value": value.mean(), "clipped_share": clipped} | td_priorities(error, batch)


@dataclass(frozen=True, kw_only=True)
class RainbowConfig(C51Config):
    nstep: int = default(3)
    noisy: bool = default(True)
    priority: bool = default(True, "Draw steps by the size of their loss.")
    importance_weights: bool = default(True)
    discount_factor: float = default(0.99)
    update_per_collect: int = default(1)
    batch_size: int = default(32)
    eps_start: float = default(0.05)
    eps_end: float = default(0.05)
    replay_buffer_size: int = default(100_000)

    fixed = {**C51Config.fixed, "learn.iqn": False}  # noqa: RUF012


@POLICY_REGISTRY.register("rainbow")
class RainbowPolicy(C51Policy):
    """C51 with priorities, 3-step returns and noisy layers, by default."""

    Config = RainbowConfig
