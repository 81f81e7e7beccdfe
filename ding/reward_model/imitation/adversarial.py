"""What GAIL and AIRL share: a discriminator that is trained to tell the expert's steps from the agent's."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ding.accel.flat import FlatAdam
from ding.config.settings import setting
from ding.core.types import Batch, Columns, Sampler
from ding.data.demos.base import Demos
from ding.model.layers import Layers, SpectralLinear
from ding.reward_model.base import Cadence, Context
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel


@dataclass(frozen=True, kw_only=True)
class AdversarialConfig(ImitationConfig):
    hidden_size: int = setting("hidden_size", 128, "Width of the discriminator's hidden layer.", at_least=1)
    batch_size: int = setting("batch_size", 64, "Expert steps in one update, and as many of the agent's.", at_least=1)
    learning_rate: float = setting("learning_rate", 1e-3, "Adam's step size.", at_least=0)
    update_per_collect: int = setting("update_per_collect", 100, "Updates each time that it trains.", at_least=1)
    target_new_data_count: int = setting("target_new_data_count", 64, "Env steps between trainings.", at_least=1)
    gradient_penalty: float = setting(
        "gradient_penalty", 0.3, "Weight of the squared slope between expert and agent steps.", at_least=0
    )
    spectral_norm: bool = setting("spectral_norm", False, "Divide each weight matrix by its largest singular value.")


C = TypeVar("C", bound=AdversarialConfig)


class AdversarialModel(ImitationModel[C]):
    """A subclass makes `network`s, and supplies `inputs` and `logit`. High logits mean "expert"."""

    SCALE_FLOOR = 0.1  # a discriminator finds its own scale
    IMAGE_WIDTHS = (16, 16, 16, 64)
    END_FLAG = 4.0  # far from other steps, so that a smooth discriminator can still set terminations apart

    def __init__(self, config: C, context: Context) -> None:
        super().__init__(config, context)
        self.build()
        self.optimizer = FlatAdam(self.model.parameters(), config.learning_rate)
        self.training_state = {"optimizer": self.optimizer}
        self._cadence = self.running["cadence"] = Cadence(config.target_new_data_count)
        self._update = self.runtime.capture(self.update)

    @abstractmethod
    def build(self) -> None:
        """Make the networks."""

    @abstractmethod
    def inputs(self, steps: Batch) -> Tensor:
        """All that `logit` reads of a step, as one vector."""

    @abstractmethod
    def logit(self, inputs: Tensor) -> Tensor: ...

    def offset(self, steps: Batch) -> Tensor:
        """A term of the logit that is not learned."""
        return torch.zeros_like(steps["env_reward"])

    def network(self, name: str, size: int) -> nn.Module:
        """From `size` inputs, which begin with the state, to one output."""
        images = tuple(image for image in self.features.images if image.stop <= size)
        image_encoder, size = Layers(nn.LeakyReLU(), images=images).image_encoder(size, self.IMAGE_WIDTHS)
        linear = SpectralLinear if self.config.spectral_norm else nn.Linear
        width = self.config.hidden_size
        return self.adopt(
            name, nn.Sequential(*([image_encoder] if images else []), linear(size, width), nn.Tanh(), linear(width, 1))
        )

    def flagged(self, steps: Batch) -> Tensor:
        """The step's features, and whether it is an absorbing one."""
        flag = steps["terminated"].unsqueeze(-1) * (self.END_FLAG * self.absorbing)
        return torch.cat([self.features(steps), flag], -1)

    def trust_in_ends(self, demos: Demos) -> float:
        return 1.0

    def observe(self, steps: Columns) -> None:
        super().observe(steps)
        self._cadence.add(steps)

    def train(self, sample: Sampler) -> Batch:
        if not self._cadence.take():
            return {}
        updates, size = self.config.update_per_collect, self.config.batch_size
        for part in np.array_split(range(updates), self.parts(updates, size)):
            metrics = self._train(sample, (len(part), size))
        return metrics

    def _train(self, sample: Sampler, shape: tuple[int, int]) -> Batch:
        count = shape[0] * shape[1]
        sides = [self.expert_steps(self.rng.integers(len(self.demos), size=count)), sample(count)]
        with torch.no_grad():
            batches = {
                "inputs": torch.stack([self.inputs(steps).unflatten(0, shape) for steps in sides], 1),
                "offset": torch.stack([self.offset(steps).view(shape) for steps in sides], 1),
                "mix": self.runtime.tensor(self.rng.random((*shape, 1), dtype=np.float32)),
            }
        return self._update.scan(batches)

    def update(self, batch: Batch) -> Batch:
        """`inputs` is [2, batch, size]: the expert's rows, then the agent's."""
        for layer in self.model.modules():
            if isinstance(layer, SpectralLinear):
                layer.refine()
        inputs = batch["inputs"]
        expert, agent = self.logit(inputs.flatten(0, 1)).view(2, -1) + batch["offset"]
        loss = softplus(-expert).mean() + softplus(agent).mean()
        metrics = {"loss": loss}
        if self.config.gradient_penalty:
            between = torch.lerp(inputs[1], inputs[0], batch["mix"]).requires_grad_()
            (slope,) = torch.autograd.grad(self.logit(between).sum(), between, create_graph=True)
            metrics["gradient_penalty"] = slope.square().sum(-1).mean()
            loss = loss + self.config.gradient_penalty * metrics["gradient_penalty"]
        self.optimizer.step(loss)
        return metrics
