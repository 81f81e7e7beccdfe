"""DQN by quantile regression: at fixed fractions (QR-DQN), at random ones (IQN), or at learned ones (FQF)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.config.settings import setting
from ding.core.registry import POLICY_REGISTRY
from ding.core.types import Batch
from ding.model.adapters import Adapter, FixedQuantilesAdapter, ImplicitQuantilesAdapter, ProposedQuantilesAdapter
from ding.model.quantiles import FixedQuantiles, ImplicitQuantiles, ProposedQuantiles, Quantiles
from ding.policy.batches import td_priorities
from ding.policy.value.dqn import DQNConfig, DQNPolicy
from ding.rl_utils.distributional import fraction_loss, quantile_loss
from ding.rl_utils.losses import weighted_mean


@dataclass(frozen=True, kw_only=True)
class QRDQNConfig(DQNConfig):
    quantiles: int = setting("model.num_quantiles", 32, "How many quantiles of a return are learned.", at_least=2)
    kappa: float = setting("learn.kappa", 1.0, "The error beyond which the Huber loss is linear.", above=0)


C = TypeVar("C", bound=QRDQNConfig)


@POLICY_REGISTRY.register("qrdqn")
class QRDQNPolicy(DQNPolicy[C]):
    """DQN that learns evenly spaced quantiles of the return."""

    Config: ClassVar[type[QRDQNConfig]] = QRDQNConfig
    model_adapters: ClassVar[Mapping[str, type[Adapter]]] = {"q": FixedQuantilesAdapter}

    def make_network(self, encoder: Sequence[int]) -> nn.Module:
        return FixedQuantiles(self.q_network(encoder, atoms=self.config.quantiles))

    def values(self, network: nn.Module, features: Tensor, noise: Tensor | None = None) -> Tensor:
        quantiles = network(features, noise)
        return (quantiles.values * quantiles.widths[..., None]).sum(-2)

    def network_outputs(self, features: Tensor) -> dict[str, Any]:
        quantiles = self.q(features)
        fractions = quantiles.fractions.expand(len(features), -1)[..., None]
        return super().network_outputs(features) | {"q": quantiles.values.mT, "tau": fractions}

    def update(self, batch: Batch) -> Batch:
        with torch.no_grad():
            features = self.encoder(batch["next_obs"])
            later = self.target.network(features, batch.get("target_noise"), batch.get("next_fractions"))
            returns = self.actions.taken(later.values, self.next_action(features, batch)[:, None])
            atoms = batch["reward"][:, None] + batch["discount"][:, None] * returns
        now = self.q(self.encoder(batch["obs"]), batch.get("weight_noise"), batch.get("fractions"))
        action = self.actions(batch["action"])[:, None]
        taken = self.actions.taken(now.values, action)
        error = quantile_loss(taken, now.fractions, atoms, later.widths, self.config.kappa)
        loss = weighted_mean(error, batch.get("weight"))

        self.optimizer.step(self.total_loss(loss, now, action, batch))
        return {"total_loss": loss, "q_value": (taken * now.widths).sum(-1).mean()} | td_priorities(error, batch)

    def total_loss(self, loss: Tensor, now: Quantiles, action: Tensor, batch: Batch) -> Tensor:
        return loss


@dataclass(frozen=True, kw_only=True)
class IQNConfig(QRDQNConfig):
    cosines: int = setting(
        "model.quantile_embedding_size", 128, "The number of cosines that embed a quantile fraction.", at_least=1
    )


@POLICY_REGISTRY.register("iqn")
class IQNPolicy(QRDQNPolicy[IQNConfig]):
    """DQN that learns the return's whole quantile function, at fractions that are drawn anew for each update."""

    Config = IQNConfig
    model_adapters = {"q": ImplicitQuantilesAdapter}  # noqa: RUF012

    def make_network(self, encoder: Sequence[int]) -> nn.Module:
        config = self.config
        return ImplicitQuantiles(self.layers, encoder, self.q_head(encoder), config.quantiles, config.cosines)

    def prepare(self, window: Batch) -> Batch:
        batches = super().prepare(window)
        drawn = self.rng.random((2, *batches["reward"].shape, self.config.quantiles), np.float32)
        return batches | self.runtime.batch({"fractions": drawn[0], "next_fractions": drawn[1]})


@dataclass(frozen=True, kw_only=True)
class FQFConfig(IQNConfig):
    quantile_rate: float | None = setting(
        "learn.learning_rate_quantile", None, "The quantiles' learning rate. None is `learning_rate`.", above=0
    )
    fraction_rate: float = setting(
        "learn.learning_rate_fraction",
        2.5e-9,
        "The learning rate of the network that proposes quantile fractions.",
        at_least=0,
    )
    entropy_weight: float = setting(
        "learn.ent_coef",
        0.0,
        "The weight of an entropy bonus that keeps the quantile fractions evenly spread.",
        at_least=0,
    )

    @property
    def rate(self) -> float:
        return self.quantile_rate or self.learning_rate


@POLICY_REGISTRY.register("fqf")
class FQFPolicy(QRDQNPolicy[FQFConfig]):
    """DQN that learns quantiles of the return, and the fractions at which they describe it best."""

    Config = FQFConfig
    model_adapters = {"q": ProposedQuantilesAdapter}  # noqa: RUF012

    def make_network(self, encoder: Sequence[int]) -> nn.Module:
        config, pace = self.config, self.config.fraction_rate / (self.config.rate or 1)
        return ProposedQuantiles(self.layers, encoder, self.q_head(encoder), config.quantiles, config.cosines, pace)

    def total_loss(self, loss: Tensor, now: Quantiles, action: Tensor, batch: Batch) -> Tensor:
        assert now.edges is not None
        assert now.edge_values is not None
        distance = fraction_loss(
            now.edges, *(self.actions.taken(part, action) for part in (now.edge_values, now.values))
        )
        entropy = -(now.widths * (now.widths + 1e-8).log()).sum(-1)
        return loss + weighted_mean(distance - self.config.entropy_weight * entropy, batch.get("weight"))
