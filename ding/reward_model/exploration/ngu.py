"""Never Give Up (Badia et al., 2020): a bonus for states far from this episode's, raised where RND finds them rare."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.types import Batch, Columns
from ding.model.distillation import Distillation
from ding.model.moments import RunningMoments
from ding.reward_model.exploration.bonus import BonusConfig
from ding.reward_model.exploration.episodic import EpisodeMemory, EpisodicBonus


@dataclass(frozen=True, kw_only=True)
class NGUBonusConfig(BonusConfig):
    neighbours: int = setting("neighbors", 10, "How many of the episode's nearest states count.", at_least=1)
    memory_size: int = setting("memory_size", 1000, "The latest states of an episode that are kept.", at_least=1)
    most_factor: float = setting("max_lifelong_factor", 5.0, "RND raises the bonus by at most this.", at_least=1)

    no_effect = (*BonusConfig.no_effect, "nstep", "last_nonzero_reward_weight")
    fixed = {"only_use_last_five_frames_for_icm_rnd": False, "last_nonzero_reward_rescale": False}  # noqa: RUF012


class Neighbours(EpisodeMemory):
    """Novelty is 1 / sqrt(1 + n), where n is a soft count of the episode's earlier visits.

    The paper has no 1 there, so that a first visit pays up to 1,000 times what a second does, as distance decides.
    """

    SAME, WIDTH = 0.008, 1e-4  # squared distances, over their running mean: what counts in full, and the kernel's tail

    def __init__(self, neighbours: int, size: int) -> None:
        super().__init__(self, "_seen", "_counts", "_distances")
        self._neighbours, self._size = neighbours, size
        self._seen, self._counts = np.zeros(0, np.float32), np.zeros(0, int)  # [env, slot, feature], and [env]
        self._distances = np.zeros(2)  # the sum and the number of all squared distances to neighbours

    def restart(self, first: np.ndarray, features: np.ndarray) -> None:
        if not self._seen.size:
            self._seen = np.zeros((len(features), self._size, features.shape[1]), np.float32)
            self._counts, first = np.zeros(len(features), int), np.ones_like(first)
        self._seen[first, 0], self._counts[first] = features[first], 1

    def visit(self, features: np.ndarray) -> np.ndarray:
        gaps = self._seen[:, : self._counts.max()] - features[:, None]
        squares = np.einsum("esf,esf->es", gaps, gaps)
        squares[np.arange(squares.shape[1]) >= self._counts[:, None]] = np.inf
        nearest = np.sort(squares, 1)[:, : self._neighbours]
        found = nearest[np.isfinite(nearest)]
        self._distances += found.sum(), found.size
        scaled = nearest / max(self._distances[0] / self._distances[1], 1e-12)
        visits = (self.WIDTH / (np.maximum(scaled - self.SAME, 0) + self.WIDTH)).sum(1)
        self._seen[np.arange(len(features)), self._counts % self._size] = features
        self._counts += 1
        return 1 / np.sqrt(1 + visits)


@REWARD_MODEL_REGISTRY.register("ngu")
class NGUBonus(EpisodicBonus[NGUBonusConfig]):
    """An exploration bonus for states that are new in this episode, and more for those that are rare in the run."""

    Config = NGUBonusConfig

    def build(self) -> None:
        super().build()
        sizes = [self.encoder.size, *self.config.hidden_sizes]
        self.distillation = self.adopt("distillation", Distillation(self.layers, sizes))
        self.rarity = self.adopt("rarity", RunningMoments())

    def make_memory(self) -> Neighbours:
        return Neighbours(self.config.neighbours, self.config.memory_size)

    def observe_round(self, steps: Columns) -> None:
        with torch.no_grad():
            self.rarity.update(self.distillation(self.encoder(self.runtime.tensor(steps["next_obs"]))))
        super().observe_round(steps)

    def error(self, steps: Batch) -> Tensor:
        factor = 1 + self.rarity(self.distillation(self.encoder(steps["next_obs"])))
        return super().error(steps) * factor.clamp(1.0, self.config.most_factor)

    def update(self, batch: Batch) -> Batch:
        inverse_loss = self.inverse_loss(*self.embed(batch))
        rnd_loss = self.distillation(self.encoder(batch["next_obs"])).mean()
        self.optimizer.step(inverse_loss + rnd_loss)
        return {"inverse_loss": inverse_loss, "rnd_loss": rnd_loss}
