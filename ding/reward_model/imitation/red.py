"""RED (Wang et al., 2019): pay for steps where a predictor, fitted on the expert's, matches a random network."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.flat import FlatAdam
from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.data.demos.base import Demos
from ding.model.distillation import Distillation
from ding.model.layers import Layers
from ding.reward_model.base import Context, MinibatchSettings
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel


@dataclass(frozen=True, kw_only=True)
class REDConfig(ImitationConfig, MinibatchSettings):
    hidden_size: int = setting("hidden_size", 128, "Width of both networks.", at_least=1)
    sample_size: int | None = setting("sample_size", None, "Expert steps used. None is all.", at_least=1)
    update_per_collect: int = setting("update_per_collect", 1000, "Updates, all made before the run.", at_least=1)
    sigma: float | None = setting(
        "sigma", None, "The reward is exp(-sigma * error). None sets sigma from held-out expert steps.", above=0
    )
    quantile: float = setting(
        "quantile", 0.95, "Calibration pays this share of held-out expert steps 0.5 or more.", above=0, at_most=1
    )

    no_effect = (*ImitationConfig.no_effect, "target_new_data_count")


@REWARD_MODEL_REGISTRY.register("red")
class RED(ImitationModel[REDConfig]):
    """Imitation by estimating the support of the expert's steps."""

    Config = REDConfig
    OUTPUTS = 128
    RANDOM_PAY = 0.05  # the least that calibration leaves for a random policy's median step

    def __init__(self, config: REDConfig, context: Context) -> None:
        super().__init__(config, context)
        sizes = [self.features.size, config.hidden_size, self.OUTPUTS]
        self.error = self.adopt("distillation", Distillation(Layers(nn.ReLU(), images=self.features.images), sizes))
        self.sigma = self.keep("sigma", torch.ones(()))
        self.optimizer = FlatAdam(self.error.predictor.parameters(), config.learning_rate)

    def fit(self, demos: Demos) -> None:
        config = self.config
        rows = self.rng.permutation(len(demos))[: config.sample_size]
        fitted = rows[len(rows) // 10 :]
        index = fitted[self.rng.integers(len(fitted), size=(config.update_per_collect, config.batch_size))]
        step = self.runtime.capture(self.update)
        for part in np.array_split(index, self.parts(*index.shape)):
            step.scan({"rows": self.features(self.expert_steps(part))})
        with torch.no_grad():
            held_out = self.features(self.expert_steps(rows[: max(len(rows) // 10, 1)][:2000]))
            sharp = math.log(2) / self.error(held_out).quantile(config.quantile).clamp(min=1e-6)
            # A precise expert would make it so sharp that an untrained agent is never paid at all.
            random = self.error(self.features(self.runtime.batch(self.context.random_steps))).median()
            self.sigma.fill_(config.sigma or sharp.minimum(-math.log(self.RANDOM_PAY) / random))

    def update(self, batch: Batch) -> Batch:
        loss = self.error(batch["rows"]).mean()
        self.optimizer.step(loss)
        return {"loss": loss}

    def reward(self, steps: Batch) -> Tensor:
        return (-self.sigma * self.error(self.features(steps))).exp()
