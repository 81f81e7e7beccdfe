"""D-REX (Brown et al., 2019): T-REX without ranks. A clone of the demonstrations plays worse the more noise it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ding.accel.flat import FlatAdam
from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos
from ding.data.demos.checks import load_for_env
from ding.model.layers import Layers
from ding.reward_model.base import RunServices
from ding.reward_model.comparison.trex import TREX, Ranked, TREXConfig


@dataclass(frozen=True, kw_only=True)
class DREXConfig(TREXConfig):
    noise_levels: tuple[float, ...] = setting(
        "eps_list", (0.0, 0.25, 0.5, 0.75, 1.0), "The clone's chances of a random action.", at_least=0, at_most=1
    )
    episodes_a_level: int = setting(
        "num_trajs_per_bin", 5, "Episodes that the clone plays at each chance in `eps_list`.", at_least=1
    )
    cloning_updates: int = setting("bc_iterations", 2000, "Updates that train the clone.", at_least=1)

    no_effect = (*TREXConfig.no_effect, "bc_path")

    def problems(self) -> list[str]:
        found = [] if len(set(self.noise_levels)) > 1 else ["eps_list must hold at least two different chances."]
        return super().problems() + found + ["ranks cannot be: the noise ranks the episodes."] * bool(self.ranks)

    def read_input(self, spec: EnvSpec) -> Any:
        """Without demonstrations it ranks checkpoints, as DI-engine's does."""
        if not self.expert_data_path:
            return super().read_input(spec)
        demos = load_for_env(self.expert_data_path, spec, columns=self.columns)
        return Ranked(demos, np.empty(0))


@REWARD_MODEL_REGISTRY.register("drex")
class DREX(TREX[DREXConfig]):
    """Ranks the episodes of a clone by how much noise it had, and learns from those as T-REX does."""

    Config = DREXConfig
    LEAST_GAP = 0.3

    def open(self, services: RunServices) -> None:
        self._play = services.play

    def ranked(self) -> Ranked:
        if len(self._given.ranks):
            return self._given
        clone, levels, count = self._clone(self._given.demos), self.config.noise_levels, self.config.episodes_a_level
        parts = [self._play(self._with_noise(clone, level), count, int(self.rng.integers(2**31))) for level in levels]
        return Ranked(Demos.concatenate(parts), -np.repeat(levels, count))

    def _clone(self, demos: Demos) -> Callable[[np.ndarray], np.ndarray]:
        actions, features = self.features.actions, self.features
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(self.rng.integers(2**31)))
            network = Layers(nn.ReLU(), images=features.images).reader([features.state_size, 128, 128, actions.size])
        optimizer = FlatAdam(network.to(self.device).parameters(), 1e-3)
        for _ in range(self.config.cloning_updates):
            rows = self.rng.integers(len(demos), size=64)
            output = network(features.state(self.runtime.tensor(demos.obs[rows])))
            optimizer.step(actions.cloning_error(output, actions(self.runtime.tensor(demos.action[rows]))).mean())

        @torch.no_grad()
        def act(obs: np.ndarray) -> np.ndarray:
            output = network(features.state(self.runtime.tensor(obs)))
            return actions.in_env_dtype(actions.to_env(actions.greedy(output)).cpu().numpy())

        return act

    def _with_noise(self, act: Callable[[np.ndarray], np.ndarray], chance: float) -> Callable[[np.ndarray], np.ndarray]:
        random = np.concatenate(self.context.random_steps["action"])

        def noisy(obs: np.ndarray) -> np.ndarray:
            action, is_random = act(obs), self.rng.random(len(obs)) < chance
            action[is_random] = self.rng.choice(random, is_random.sum())
            return action

        return noisy
