"""What GAIL, AIRL and guided cost share: a network that learns to tell the expert's steps from the agent's."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from ding.accel.flat import FlatAdam
from ding.config.settings import default, setting
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos
from ding.data.replay.view import ReplayView
from ding.model.layers import Layers, SpectralLinear
from ding.reward_model.base import Cadence, MinibatchSettings
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel, StepFeatures


@dataclass(frozen=True, kw_only=True)
class AdversarialConfig(ImitationConfig, MinibatchSettings):
    hidden_size: int = setting("hidden_size", 128, "Width of the discriminator's hidden layer.", at_least=1)
    hidden_layers: int = setting("hidden_layer_num", 1, "The number of such layers.", at_least=1)
    activation: Literal["tanh", "abs"] = setting(
        "activation", "tanh", "The activation of the hidden layers. `abs` soon learns distances between values."
    )
    sparsity: float = setting(
        "sparsity",
        0.0,
        "Weight of an L1 penalty, which keeps a few episodes from being learned by heart.",
        at_least=0,
    )
    action_scale: float = setting(
        "action_scale",
        1.0,
        "Scales the action, or the change of state, among its inputs.",
        at_least=0,
    )
    progress_weight: float = setting(
        "progress_weight",
        0.0,
        "Weight of a loss that ranks an expert's later states above its earlier ones.",
        at_least=0,
    )
    batch_size: int = default(64, "Expert steps in one update, and as many of the agent's.")
    update_per_collect: int = setting("update_per_collect", 100, "Updates each time that it trains.", at_least=1)
    target_new_data_count: int = setting("target_new_data_count", 64, "Env steps between trainings.", at_least=1)
    gradient_penalty: float = setting(
        "gradient_penalty", 0.3, "Weight of the squared slope between expert and agent steps.", at_least=0
    )
    spectral_norm: bool = setting("spectral_norm", False, "Divide each weight matrix by its largest singular value.")

    def rival_updates(self, steps: int) -> float:
        return self.update_per_collect / math.ceil(self.target_new_data_count / steps)


_IMAGE_WIDTHS = (16, 16, 16, 64)
_END_FLAG = 4.0  # far from other steps, so that a smooth discriminator can still set terminations apart
_READ = ("obs", "action", "next_obs", "terminated")


def network(config: AdversarialConfig, features: StepFeatures, size: int) -> nn.Module:
    """From `size` inputs, which begin with the state, to one output."""
    images = tuple(image for image in features.images if image.stop <= size)
    image_encoder, size = Layers(nn.LeakyReLU(), images=images).image_encoder(size, _IMAGE_WIDTHS)
    linear, width = SpectralLinear if config.spectral_norm else nn.Linear, config.hidden_size
    stack = nn.Sequential(*([image_encoder] if images else []))
    for fan_in in [size, *[width] * (config.hidden_layers - 1)]:
        stack.extend([linear(fan_in, width), nn.Tanh() if config.activation == "tanh" else _Abs()])
    return stack.append(linear(width, 1))


class _Abs(nn.Module):
    """Rounded at zero, so that the gradient does not flicker there."""

    def forward(self, values: Tensor) -> Tensor:
        return (values * values + 0.01).sqrt()


C = TypeVar("C", bound=AdversarialConfig)


class AdversarialModel(ImitationModel[C]):
    """Pays the logit of a `network`. A subclass makes that network, and then the `discriminator` that trains it."""

    SCALE_FLOOR = 0.1  # low, since a discriminator finds its own scale
    takes_tensors = True
    network: nn.Module
    discriminator: "Discriminator"

    def trust_in_ends(self, demos: Demos) -> float:
        """The discriminator sees which steps are terminal, so their reward needs no scaling."""
        return 1.0

    def observe_round(self, steps: Columns) -> None:
        super().observe_round(steps)
        self.discriminator.cadence.add(steps)

    def train(self, replay: ReplayView) -> Batch:
        return self.discriminator.train(replay)

    def inputs(self, steps: Batch) -> Tensor:
        """The step's features, and a flag for an absorbing step."""
        flag = steps["terminated"].unsqueeze(-1) * (_END_FLAG * self.sees_ends)
        features, size, scale = self.features(steps), self.features.state_size, self.config.action_scale
        parts = [features] if scale == 1 else [features[..., :size], scale * features[..., size:]]
        return torch.cat([*parts, flag], -1)

    def logit(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).squeeze(-1)

    def reward(self, steps: Batch) -> Tensor:
        return self.logit(self.inputs(steps))


class Discriminator:
    """Trains a model's networks by logistic regression, so that `logit(inputs(steps))` is high for the expert's steps.

    `offset` is a term of the logit that is not learned. `loss` takes the logits and the offsets.
    """

    def __init__(
        self,
        model: AdversarialModel,
        offset: Callable[[Batch], Tensor] | None = None,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self._model, self.config, self.runtime = model, model.config, model.runtime
        self.inputs, self.logit, self.offset = model.inputs, model.logit, offset or _no_offset
        self.loss = loss or _logistic_loss
        self.optimizer = FlatAdam(model.scoring_state.parameters(), self.config.learning_rate)
        self.cadence = Cadence(self.config.target_new_data_count)
        model.training_state["optimizer"], model.running_state["cadence"] = self.optimizer, self.cadence
        self._update = self.runtime.capture(self.update)

    def train(self, replay: ReplayView) -> Batch:
        if not self.cadence.take():
            return {}
        updates, size = self.config.update_per_collect, self.config.batch_size
        for part in np.array_split(range(updates), self._model.parts(updates, size)):
            metrics = self._train(replay, (len(part), size))
        return metrics

    def _train(self, replay: ReplayView, shape: tuple[int, int]) -> Batch:
        model, count = self._model, shape[0] * shape[1]
        sides = [model.expert_steps(model.rng.integers(len(model.demos), size=count)), replay.sample(count, _READ)]
        with torch.no_grad():
            batches = {
                "inputs": torch.stack([self.inputs(steps).unflatten(0, shape) for steps in sides], 1),
                "offset": torch.stack([self.offset(steps).view(shape) for steps in sides], 1),
                "mix": self.runtime.tensor(model.rng.random((*shape, 1), dtype=np.float32)),
            }
            if self.config.progress_weight:
                batches["in_order"] = torch.stack([states.unflatten(0, shape) for states in self._in_order(count)], 1)
        return self._update.scan(batches)

    def _in_order(self, count: int) -> Iterator[Tensor]:
        """The inputs of an earlier and a later state of one episode. No trait of that episode tells them apart."""
        model, size = self._model, self._model.features.state_size
        later = model.rng.integers(len(episode := model.demos.episode), size=count)
        first = episode.searchsorted(episode[later])
        for rows in (first + ((later - first) * model.rng.random(count) / 2).astype(int), later):
            inputs = self.inputs(model.expert_steps(rows))
            yield pad(inputs[:, :size], (0, inputs.shape[1] - size))

    def update(self, batch: Batch) -> Batch:
        """`inputs` is [2, batch, size]: the expert's rows, then the agent's."""
        for layer in self._model.scoring_state.modules():
            if isinstance(layer, SpectralLinear):
                layer.refine()
        inputs = batch["inputs"]
        loss = self.loss(self.logit(inputs.flatten(0, 1)).view(2, -1), batch["offset"])
        metrics = {"loss": loss}
        if self.config.gradient_penalty:
            between = torch.lerp(inputs[1], inputs[0], batch["mix"]).requires_grad_()
            (slope,) = torch.autograd.grad(self.logit(between).sum(), between, create_graph=True)
            metrics["gradient_penalty"] = slope.square().sum(-1).mean()
            loss = loss + self.config.gradient_penalty * metrics["gradient_penalty"]
        if self.config.progress_weight:
            earlier, later = self.logit(batch["in_order"].flatten(0, 1)).view(2, -1)
            metrics["progress_loss"] = softplus(earlier - later).mean()
            loss = loss + self.config.progress_weight * metrics["progress_loss"]
        if self.config.sparsity:
            sizes = [weight.abs().sum() for weight in self.optimizer.parameters if weight.ndim > 1]
            loss = loss + self.config.sparsity * torch.stack(sizes).sum()
        self.optimizer.step(loss)
        return metrics


def _logistic_loss(logits: Tensor, offsets: Tensor) -> Tensor:
    expert, agent = logits + offsets
    return softplus(-expert).mean() + softplus(agent).mean()


def _no_offset(steps: Batch) -> Tensor:
    return torch.zeros_like(steps["terminated"], dtype=torch.float32)
