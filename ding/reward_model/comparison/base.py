"""What the models that learn from comparisons share: an ensemble, and the likelihood of Bradley and Terry (1952)."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.config.settings import default, setting
from ding.core.types import Batch, Columns
from ding.model.layers import Layers
from ding.model.spaces import flat_features
from ding.reward_model.base import Context, DemoSettings, MinibatchSettings, Needs, RewardConfig, RewardModel
from ding.reward_model.imitation.base import StepFeatures


@dataclass(frozen=True, kw_only=True)
class ComparisonConfig(DemoSettings, MinibatchSettings):
    ensemble_size: int = setting("ensemble_size", 3, "Networks in the ensemble.", at_least=1)
    hidden_size: int = setting("hidden_size", 64, "Width of each network's two hidden layers.", at_least=1)
    batch_size: int = default(16, "Compared pairs in one update.")
    weight_decay: float = setting(
        "weight_decay", 1e-3, "The L2 penalty: this multiple of the weights is added to the gradient.", at_least=0
    )
    output_penalty: float = setting(
        "output_penalty",
        0.5,
        "This multiple of each network's mean squared output, before its tanh, is added to the loss.",
        at_least=0,
    )
    rescale: bool = setting(
        "rescale", True, "Standardise observations by the compared steps too, and not by a random policy's alone."
    )
    assumed_error: float = setting(
        "assumed_error", 0.05, "The share of comparisons that the loss expects to be wrong.", at_least=0, below=0.5
    )
    state_only: bool = setting("state_only", False, "Judge a step by its observation alone.")

    @property
    def needs(self) -> Needs:
        return Needs(hidden_env_reward=True)


def preference_loss(difference: Tensor, label: Tensor, error: float) -> Tensor:
    """The cross-entropy of each `label`, the chance that the second is better, given by how much its return is higher.

    With a chance of `error` the teacher gives the wrong answer, so that no one label can pull without bound.
    """
    chance = error + (1 - 2 * error) * difference.sigmoid()
    return nn.functional.binary_cross_entropy(chance, label.expand_as(chance), reduction="none")


def _difference(outputs: Tensor) -> Tensor:
    returns = outputs.tanh().sum(-1)
    return returns[..., 1] - returns[..., 0]


C = TypeVar("C", bound=ComparisonConfig)


class ComparisonModel(RewardModel[C]):
    """The mean of several networks, each between -1 and 1. A termination is worth 0 from then on.

    A pair is columns of [pair, 2, time, ...], of which `valid` marks the steps that are not padding.
    """

    Config: ClassVar[type[RewardConfig]] = ComparisonConfig

    def __init__(self, config: C, context: Context) -> None:
        super().__init__(config, context)
        self.features: StepFeatures = self.adopt("features", StepFeatures(context.spec, state_only=False))
        if context.random_steps:  # a saved reward brings its own scales
            random = self.runtime.batch({name: np.concatenate(rows) for name, rows in context.random_steps.items()})
            self.features.fit(random, random, floor=0)
        layers = Layers(nn.LeakyReLU(), images=self.features.images)
        encoder, size = layers.image_encoder(self.features.state_size if config.state_only else self.features.size)
        sizes = [size, config.hidden_size, config.hidden_size, 1]
        self.encoder = self.adopt("encoder", encoder)
        self.members = self.adopt("members", nn.ModuleList(layers.mlp(sizes) for _ in range(config.ensemble_size)))
        self.optimizer = self.training_state["optimizer"] = FlatAdam(
            self.scoring_state.parameters(), config.learning_rate, weight_decay=config.weight_decay
        )

    def rescale(self, obs: np.ndarray) -> None:
        """Far outside a random policy's range a network is nearly linear, so that it could not place a peak there."""
        if self.config.rescale and not self.features.images:  # pixels have a fixed scale
            self.features.states.update(flat_features(self.runtime.tensor(obs), self.features.space))

    def inputs(self, steps: Batch) -> Tensor:
        return self.features.state(steps["obs"]) if self.config.state_only else self.features(steps)

    def outputs(self, steps: Batch) -> Tensor:
        """Each member's reward before its tanh, [member, ...]."""
        encoded = self.encoder(self.inputs(steps))
        return torch.stack([member(encoded).squeeze(-1) for member in self.members])

    def score(self, steps: Batch) -> Tensor:
        return self.outputs(steps).tanh().mean(0)

    def differences(self, pairs: Columns) -> Tensor:
        """By how much each member thinks the second segment's return higher, [member, pair]."""
        return _difference(self._outputs_of(pairs))

    def _outputs_of(self, pairs: Columns) -> Tensor:
        """[member, pair, 2, time], with 0 for padding."""
        batch = self.runtime.batch({name: pairs[name] for name in ("obs", "action", "valid")})
        return self.outputs(batch) * batch["valid"]

    def update(self, pairs: Columns, label: np.ndarray) -> Tensor:
        """Labels that agree with each other are fitted ever better by ever larger outputs. Without the penalty these
        reach the flat ends of the tanh, where all good steps score alike and no later label has a gradient.
        """
        outputs, wanted = self._outputs_of(pairs), self.runtime.tensor(label.astype(np.float32))
        loss = preference_loss(_difference(outputs), wanted, self.config.assumed_error).mean(1)
        penalty = self.config.output_penalty * outputs.square().mean((1, 2, 3))
        self.optimizer.step((loss + penalty).sum())
        return loss.detach().mean()

    @torch.no_grad()
    def agreement(self, pairs: Columns, label: np.ndarray) -> np.ndarray:
        """For each pair that is not a tie, whether the ensemble prefers what the label does."""
        is_higher = self.differences(pairs).mean(0).cpu().numpy() > 0
        return (is_higher == (label > 0.5))[label != 0.5]
