"""Random network distillation (Burda et al., 2019): a bonus for observations that a predictor has rarely seen."""

from torch import Tensor

from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch
from ding.model.distillation import Distillation
from ding.reward_model.exploration.bonus import BonusConfig, BonusModel


@REWARD_MODEL_REGISTRY.register("rnd")
class RND(BonusModel[BonusConfig]):
    """An exploration bonus for novel next observations."""

    Config = BonusConfig

    def build(self) -> None:
        sizes = [self.encoder.size, *self.config.hidden_sizes]
        self.distillation = self.adopt("distillation", Distillation(self.layers, sizes))

    def error(self, steps: Batch) -> Tensor:
        return self.distillation(self.encoder(steps["next_obs"]))

    def update(self, batch: Batch) -> Batch:
        loss = self.error(batch).mean()
        self.optimizer.step(loss)
        return {"loss": loss}
