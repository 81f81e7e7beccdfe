"""E3B (Henaff et al., 2022): a bonus for features outside the ellipse that this episode's features have spanned."""

from dataclasses import dataclass

import numpy as np

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.reward_model.exploration.bonus import BonusConfig
from ding.reward_model.exploration.episodic import EpisodeMemory, EpisodicBonus


@dataclass(frozen=True, kw_only=True)
class E3BConfig(BonusConfig):
    ridge: float = setting(
        "ridge", 0.1, "The features' covariance starts each episode as this multiple of the identity matrix.", above=0
    )


class Ellipses(EpisodeMemory):
    """Keeps M, the inverse of each episode's covariance, by the Sherman-Morrison formula. Novelty is f' M f."""

    def __init__(self, ridge: float) -> None:
        super().__init__(self, "_inverse")
        self._ridge, self._inverse = ridge, np.zeros(0)

    def restart(self, first: np.ndarray, features: np.ndarray) -> None:
        if not self._inverse.size:
            self._inverse, first = np.empty((*features.shape, features.shape[1])), np.ones_like(first)
        if first.any():
            fresh = np.tile(np.eye(features.shape[1]) / self._ridge, (first.sum(), 1, 1))
            _add(fresh, features[first])
            self._inverse[first] = fresh

    def visit(self, features: np.ndarray) -> np.ndarray:
        return _add(self._inverse, features)


def _add(inverse: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Updates `inverse` in place, and returns the novelty that the features had before."""
    mapped = (inverse @ features[..., None])[..., 0]
    novelty = (mapped * features).sum(1)
    inverse -= mapped[:, :, None] * (mapped / (1 + novelty[:, None]))[:, None]
    return novelty


@REWARD_MODEL_REGISTRY.register("e3b")
class E3B(EpisodicBonus[E3BConfig]):
    """An exploration bonus for states unlike this episode's earlier ones, for envs that differ in each episode."""

    Config = E3BConfig

    def make_memory(self) -> Ellipses:
        return Ellipses(self.config.ridge)
