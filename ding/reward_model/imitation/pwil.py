"""PWIL (Dadashi et al., 2021): pay by the cost of moving each step's mass onto expert steps not yet used."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor

from ding.config.settings import setting
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Fields
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos, episode_lengths, may_have_terminated, whole_episodes
from ding.reward_model.base import Annotator, Context, Needs
from ding.reward_model.imitation.base import ImitationConfig, ImitationModel, action_widths, refuse_images, wrong_width


@dataclass(frozen=True, kw_only=True)
class PWILConfig(ImitationConfig):
    sample_size: int = setting("sample_size", 1000, "Expert steps kept, chosen at random.", at_least=1)
    alpha: float = setting("alpha", 5.0, "The reward of a perfect step.", above=0)
    beta: float = setting("beta", 5.0, "How fast the reward falls with the distance from the expert's steps.", above=0)
    s_size: int | None = setting("s_size", None, "The size of an observation. It is only checked against the env.")
    a_size: int | None = setting("a_size", None, "The size of an action. It is only checked against the env.")

    @property
    def needs(self) -> Needs:
        return replace(super().needs, own_steps_only=True)  # a score depends on the episode so far

    def mismatches(self, spec: EnvSpec) -> list[str]:
        return [
            *super().mismatches(spec),
            *refuse_images("pwil", spec),
            *wrong_width("s_size", self.s_size, {flatdim(spec.observation_space)}, spec),
            *wrong_width("a_size", self.a_size, action_widths(spec), spec),
        ]


@REWARD_MODEL_REGISTRY.register("pwil")
class PWIL(ImitationModel[PWILConfig]):
    """Imitation by greedy optimal transport. Nothing is trained."""

    Config = PWILConfig

    def __init__(self, config: PWILConfig, context: Context) -> None:
        super().__init__(config, context)
        shape = (min(config.sample_size, context.demo_rows), self.features.size)
        self.points = self.keep("points", torch.zeros(shape))
        self.horizon = self.keep("horizon", torch.tensor(1))
        self.cost_column = f"{context.name}_cost"

    def fit(self, demos: Demos) -> None:
        kept = self.rng.choice(len(demos), min(len(self.points), len(demos)), replace=False)
        self.points.copy_(self.features(self.expert_steps(np.resize(kept, len(self.points)))))
        lengths = episode_lengths(demos)
        whole = lengths[whole_episodes(demos)]
        horizon = self.context.spec.horizon
        if horizon is None or may_have_terminated(demos).sum() > len(whole) / 2:  # it lasts as long as the expert took
            horizon = round(np.mean(whole if len(whole) else lengths))
        self.horizon.fill_(horizon)

    def annotator(self, of_run: bool = False) -> Annotator:
        transport = GreedyTransport(self.points.cpu().numpy(), int(self.horizon))
        if of_run:
            self.running_state["transport"] = Fields(transport, "_mass")

        def annotate(steps: Columns) -> Columns:
            batch = self.runtime.batch(steps, ("obs", "action", "next_obs"))
            rows = zip(self.features(batch).cpu().numpy(), steps["first"], strict=True)
            return {self.cost_column: np.array([transport.place(*row) for row in rows], np.float32)}

        return annotate

    def reward(self, steps: Batch) -> Tensor:
        """The cost is the mean distance that the step's mass was moved: the paper's T * c."""
        return self.config.alpha * (steps[self.cost_column] * (-self.config.beta / math.sqrt(self.features.size))).exp()


class GreedyTransport:
    """For each env, what is left in this episode of N points of mass 1/N, when each step takes 1/T.

    Mass is counted in whole units of 1/(N * T), so that exactly T steps use it up.
    """

    SPENT = 1e30  # the cost once nothing is left: a reward of 0

    def __init__(self, points: np.ndarray, horizon: int) -> None:
        self._points, self._horizon = points.astype(np.float64), horizon
        self._norms = np.square(self._points).sum(1)
        self._mass: np.ndarray | None = None

    def place(self, rows: np.ndarray, first: np.ndarray) -> np.ndarray:
        """One step of each env, [env, size], to its cost, [env]."""
        count, rows = len(self._points), rows.astype(np.float64)
        if self._mass is None:
            self._mass = np.full((len(rows), count), self._horizon)
        mass, envs = self._mass, np.arange(len(rows))[:, None]
        mass[first] = self._horizon
        spent = ~mass.any(1)

        squares = self._norms - 2 * rows @ self._points.T + np.square(rows).sum(1, keepdims=True)
        wanted, cost = np.where(spent, 0, count), np.zeros(len(rows))
        nearby = min(count // self._horizon + 4, count)  # enough, unless several of them are part used
        while wanted.any():
            squares[mass == 0] = self.SPENT
            index = np.argpartition(squares, nearby - 1, axis=1)[:, :nearby]
            index = index[envs, squares[envs, index].argsort(1)]
            left = mass[envs, index]
            taken = np.minimum(left, np.maximum(wanted[:, None] - (left.cumsum(1) - left), 0))
            mass[envs, index] = left - taken
            wanted -= taken.sum(1)
            cost += (taken * np.sqrt(np.maximum(squares[envs, index], 0))).sum(1)
        return np.where(spent, self.SPENT, cost / count)
