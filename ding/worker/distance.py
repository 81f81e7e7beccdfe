"""`expert_distance`: how far the states of some episodes lie from those of the demonstrations.

It is the cost of the cheapest one-to-one matching between two samples of states, the 1-Wasserstein distance, which
Hussenot et al. (2021) found to be the best guide where there is no reward.
"""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.data.demos.base import Demos, episode_lengths, may_have_terminated, shared_rows
from ding.model.actions import action_head
from ding.model.spaces import flat_features, images_in
from ding.utils.log import logger
from ding.worker.endings import Ends, compare_endings

POINTS = 500
"""The most states on each side of a matching."""

FEW_POINTS = 200
"""The most states on each side where the distance is only reported. A matching then takes a tenth of the time."""

MOST_FOLDS, MOST_MATCHINGS = 8, 40
SCALE_FLOOR = 0.1  # of a random policy's spread: else a value that the expert holds still would outweigh all others


class Trajectory(NamedTuple):
    states: np.ndarray  # evenly spaced over the episode
    length: int  # in env steps
    terminated: bool


class _Fold(NamedTuple):
    """Some demonstrations are held out, and matched with the rest. Episodes to be judged take their place."""

    held_out: list[Trajectory]
    rest: np.ndarray  # their states, as the env gives them: features of images take four times the room
    times: np.ndarray  # the moments of the held-out episodes that are matched, from 0 to 1


class ExpertDistance:
    """Scaled so that held-out demonstrations are at 0, and a random policy is at 1. It can be more than 1.

    It is never below 0: a policy that is nearer than the expert's other episodes are has only fitted the sample.

    `episodes` is how many it will be given at a time. It is calibrated on its first call.
    """

    def __init__(self, demos: Demos, random_steps: Columns, spec: EnvSpec, episodes: int, points: int = POINTS) -> None:
        self._space, self._episodes, self._most_points = spec.observation_space, episodes, points
        ends = np.append(np.flatnonzero(np.diff(demos.episode)) + 1, len(demos))
        # Where frames are held once, an episode's last `next_obs` is the first frame of the next episode.
        states = np.split(demos.next_obs if shared_rows(demos) is None else demos.obs, ends[:-1])
        parts = states, episode_lengths(demos), may_have_terminated(demos)[ends - 1]
        self._expert = [Trajectory(*fields) for fields in zip(*parts, strict=True)]
        self._demos, self._ends, self._actions = demos, ends, action_head(spec.action_space)
        self._random = _trajectories(random_steps)
        self._length = max(trajectory.length for trajectory in self._expert)

    def __call__(self, trajectories: Sequence[Trajectory]) -> float:
        return self._scaled(float(np.mean(self._costs(trajectories))))

    def with_evidence(self, trajectories: Sequence[Trajectory], ends: Sequence[Ends]) -> tuple[float, dict[str, Any]]:
        """The distance, with a 90% interval from the spread of its matchings, and how the episodes end."""
        costs = self._costs(trajectories)
        mean, margin = float(np.mean(costs)), 1.645 * float(np.std(costs)) / min(len(costs), len(trajectories)) ** 0.5
        spread = self._actions(torch.from_numpy(self._demos.action)).float().std(0, correction=0)
        scale = torch.where(spread < 1e-6, torch.inf, spread)  # demonstrations of states alone have constant actions
        endings = compare_endings(
            ends,
            self._shown_ends(can_terminate=any(episode.terminated for episode in ends)),
            lambda states: self._features(states) / self._scale,
            lambda actions: self._actions(torch.from_numpy(actions)) / scale,
        )
        interval = [self._scaled(mean - margin), self._scaled(mean + margin)]
        return self._scaled(mean), {"distance_interval": interval, "endings": endings}

    def _shown_ends(self, can_terminate: bool) -> list[Ends]:
        """An end without a flag counts as a termination only if the env has been seen to have such."""
        demos, firsts = self._demos, np.append(0, self._ends[:-1])
        terminated = may_have_terminated(demos) if can_terminate else demos.terminated
        return [
            Ends(demos.obs[first], episode.states, demos.action[last], bool(terminated[last]))
            for first, last, episode in zip(firsts, self._ends - 1, self._expert, strict=True)
        ]

    @property
    def of_random_play(self) -> float:
        """It is 1, unless the demonstrations can hardly be told from random play."""
        return self._scaled(self._random_cost)

    def _scaled(self, cost: float) -> float:
        held_out, span = self._yardstick
        return max((cost - held_out) / span, 0.0)

    @cached_property
    def _random_cost(self) -> float:
        return float(np.mean(self._costs(self._random)))

    @cached_property
    def _yardstick(self) -> tuple[float, float]:
        """The cost of held-out demonstrations, plus its standard deviation, and how much more a random policy's is."""
        costs = [self._match(fold.held_out, fold) for fold in self._folds]
        held_out = float(np.mean(costs) + np.std(costs))
        span, least = self._random_cost - held_out, 0.1 * held_out
        if span <= least:
            logger.warning(
                "The demonstrations are about as far from one another as from a random policy's episodes, so "
                "expert_distance says little. More demonstrations would help, if they are an expert's."
            )
        return held_out, max(span, least) or 1.0

    def _costs(self, trajectories: Sequence[Trajectory]) -> list[float]:
        """Like for like, since small samples lie further apart: as many episodes and states as a fold holds out."""
        size, costs = len(self._folds[0].held_out), []
        episodes, folds = itertools.cycle(trajectories), itertools.cycle(self._folds)
        for fold in itertools.islice(folds, max(len(self._folds), min(len(trajectories) // size, MOST_MATCHINGS))):
            costs.append(self._match(list(itertools.islice(episodes, size)), fold))
        return costs

    @cached_property
    def _folds(self) -> list[_Fold]:
        """A single demonstration is cut into ten stretches, and every other one is held out."""
        expert = self._expert
        if len(expert) == 1:
            times = _spread(min(len(expert[0].states), 2 * self._most_points))
            is_even = (times * min(10, len(times))).astype(int) % 2 == 0
            halves = [times[is_even], times[~is_even]] if len(times) > 1 else [times, times]
            return [_Fold(expert, self._states(expert, rest), held) for held, rest in (halves, halves[::-1])]
        size, folds, rng = min(self._episodes, len(expert) // 2), [], np.random.default_rng(0)
        for first in range(min(len(expert), MOST_FOLDS)):
            order = [expert[first], *(expert[number] for number in rng.permutation(len(expert)) if number != first)]
            held, rest = order[:size], order[size:]
            folds.append(_Fold(held, self._states(rest, self._times_of(rest)), self._times_of(held)))
        return folds

    def _times_of(self, trajectories: Sequence[Trajectory]) -> np.ndarray:
        return _spread(min(sum(len(trajectory.states) for trajectory in trajectories), self._most_points))

    @cached_property
    def _scale(self) -> torch.Tensor:
        expert, random = (
            self._features(self._states(side, _spread(POINTS))).std(0) for side in (self._expert, self._random)
        )
        scale = expert.maximum(SCALE_FLOOR * random)
        for image in images_in(self._space):  # a pixel that is seldom lit says no more than one that often is
            scale[image.start : image.stop] = scale[image.start : image.stop].square().mean().sqrt()
        return torch.where(scale < 1e-6, 1.0, scale)

    def _features(self, states: np.ndarray) -> torch.Tensor:
        return flat_features(torch.from_numpy(states), self._space).float()

    def _match(self, trajectories: Sequence[Trajectory], fold: _Fold) -> float:
        """The states of the smaller side are repeated."""
        sides = self._states(trajectories, fold.times), fold.rest
        shares = _spread(max(map(len, sides)))
        return _matching_cost(
            *(self._features(side[(shares * len(side)).astype(int)]).div_(self._scale) for side in sides)
        )

    def _states(self, trajectories: Sequence[Trajectory], times: np.ndarray) -> np.ndarray:
        """The episodes take turns to give the state at each time.

        One that terminates stays in its last state for as long as the longest demonstration lasts.
        """
        rows = []
        for (states, length, terminated), time in zip(itertools.cycle(trajectories), times):
            stretch = max(self._length / length, 1) if terminated else 1
            rows.append(states[min(int(time * stretch * len(states)), len(states) - 1)])
        return np.array(rows)


def _spread(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _matching_cost(points: torch.Tensor, others: torch.Tensor) -> float:
    """A pair costs tanh of its root mean square difference. Unbounded, wild states would dwarf merely wrong ones."""
    from scipy.optimize import linear_sum_assignment  # it takes a third of a second to import

    centre = others.mean(0)  # distances come from products, which would lose digits far from the origin
    costs = (torch.cdist(points.sub_(centre), others.sub_(centre)) / len(centre) ** 0.5).tanh().numpy()
    return float(costs[linear_sum_assignment(costs)].mean())


def _trajectories(steps: Columns) -> list[Trajectory]:
    """From [time, env, ...]. An episode that is still under way counts only if none has ended."""
    whole, partial = [], []
    for env in range(steps["first"].shape[1]):
        states, start = steps["next_obs"][:, env], 0
        for end in (np.flatnonzero(steps["terminated"][:, env] | steps["truncated"][:, env]) + 1).tolist():
            whole.append(Trajectory(states[start:end], end - start, steps["terminated"][end - 1, env]))
            start = end
        partial.append(Trajectory(states, len(states), False))
    return whole or partial
