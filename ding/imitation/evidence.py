"""What demonstrations show of their demonstrator, by nearest neighbours and correlations. It trains no network."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from torch import Tensor
from torch.nn.functional import normalize

from ding.core.spec import EnvSpec
from ding.data.demos.base import Demos
from ding.model.actions import action_head
from ding.model.parts import Parts
from ding.model.spaces import flat_features, images_in

_MOST_ROWS, _NEIGHBOURHOOD, _NEIGHBOURS, _VALUES_AT_ONCE = 40_000, 4000, 5, 2**22
_FEW_EPISODES = 4  # with fewer, stretches of them are held out in their place
_CUE_EPISODES = 10


class Evidence:
    """Each fact is worked out when it is first asked for. An error is a share of that of the mean action."""

    def __init__(self, demos: Demos, spec: EnvSpec) -> None:
        self.steps, self.episodes = len(demos), int(demos.episode[-1]) + 1
        self.is_continuous = demos.full_lengths is None  # whether each step follows the one before
        self._spec, self._obs, rows = spec, demos.obs[:_MOST_ROWS], min(len(demos), _MOST_ROWS)
        head, episode = action_head(spec.action_space), demos.episode[:rows]
        self.axes, self._actions = head.dimensions, head(torch.tensor(demos.action[:rows])).float()
        self._rows, self._lengths = torch.arange(rows), np.bincount(episode).tolist()
        self._first = torch.from_numpy(np.searchsorted(episode, episode))
        self._group = self._first if len(self._lengths) >= _FEW_EPISODES else 10 * self._rows // rows
        self._sample = torch.from_numpy(np.random.default_rng(0).permutation(rows)[:_NEIGHBOURHOOD])

    @cached_property
    def angles(self) -> tuple[int, ...]:
        """The values that stay within a full turn, and either move a little or jump by nearly a whole one."""
        parts = Parts(flatdim(self._spec.observation_space), images_in(self._spec.observation_space))
        if not len(parts.plain):
            return ()
        values = torch.cat([parts.values(features) for features in self._features()])
        moves = (values - values[self._before(1)]).abs()
        jumps, strides = (moves > 1.75 * math.pi).sum(0), (moves > math.pi / 2).sum(0)
        wraps = (values.amax(0) - values.amin(0) < 2 * math.pi + 1e-3) & (jumps > 0) & (jumps >= 0.9 * strides)
        return tuple(parts.plain[wraps].tolist())

    @cached_property
    def by_observation(self) -> float:
        """The error of predicting an action from its observation, by other episodes."""
        return self.by_history(1)

    def by_history(self, length: int) -> float:
        """The same from that many of the latest observations."""
        return self._share(self._errors(self._history(length), self._sample))

    @torch.no_grad()
    def by_clone(self, policy: Any) -> float:
        """The error of a one-step policy, on steps that it was trained on."""
        rows, actions = self._sample[: max(_VALUES_AT_ONCE // policy.encoder.size, 1)], policy.actions
        inputs = {"obs": self._obs[rows.numpy()], "noise": np.zeros((len(rows), actions.size), np.float32)}
        inputs |= policy.carrier.blank(len(rows)) if policy.carrier else {}
        return self._share(actions(policy.decide(policy.runtime.batch(inputs))["action"]).cpu() - self._actions[rows])

    @cached_property
    def by_repeating(self) -> float:
        """The error of repeating the last action."""
        return self._change(1)

    @cached_property
    def lasting(self) -> int:
        """A power of two, up to 16: the first number of steps after which actions have lost half their correlation."""
        return next((lag for lag in (1, 2, 4, 8) if self._change(lag) > 1), 16)

    @cached_property
    def cue(self) -> float:
        """Where an observation leaves the action most in doubt: the share of that doubt that only the past explains.

        A cue may decide one step in hundreds, so only the worst step of each episode is looked at. It is 0 where chance
        could explain as much.
        """
        if len(self._lengths) < _CUE_EPISODES or not self.is_continuous:
            return 0.0
        errors = self._errors(self._sketches, self._rows).square().sum(1)
        rows = self._first.unique() + torch.stack([episode.argmax() for episode in errors.split(self._lengths)])
        histories = (self._sketches[first : row + 1] for first, row in zip(self._first[rows], rows, strict=True))
        past = torch.stack([torch.cat([seen[0], *seen.aminmax(dim=0), seen.mean(0)]) for seen in histories])
        by_past, by_present = (_best_correlations(seen, self._actions[rows]) for seen in (past, self._history(2)[rows]))
        is_sure = by_past.clamp(max=0.9999).atanh() * math.sqrt(len(rows) - 3) > 5  # Fisher's z
        return max(0.0, (is_sure * (by_past.square() - by_present.square())).max().item())

    def _features(self) -> Iterator[Tensor]:
        space = self._spec.observation_space
        size = max(_VALUES_AT_ONCE // flatdim(space), 1)
        for start in range(0, len(self._obs), size):
            yield flat_features(torch.tensor(self._obs[start : start + size]), space)

    @cached_property
    def _sketches(self) -> Tensor:
        """Standardised."""
        parts = Parts(flatdim(space := self._spec.observation_space), images_in(space), self.angles)
        sketches = torch.cat([parts.sketch(features) for features in self._features()])
        return (sketches - sketches.mean(0)) / parts.sketch_scale(sketches)

    def _before(self, steps: int) -> Tensor:
        return (self._rows - steps).maximum(self._first)

    def _history(self, length: int) -> Tensor:
        """An observation, and its latest changes. Those are scaled to be as large as it is."""
        changes = [self._sketches[self._before(k)] - self._sketches[self._before(k + 1)] for k in range(length - 1)]
        sizes = [(change.square().mean() / self._sketches.square().mean()).sqrt().nan_to_num() for change in changes]
        scaled = [change / size.clamp(min=1e-6) for change, size in zip(changes, sizes, strict=True)]
        return torch.cat([self._sketches, *scaled], -1)

    def _errors(self, inputs: Tensor, rows: Tensor) -> Tensor:
        """What is left of these rows' actions by a linear fit, and then by their neighbours in other groups."""
        known, actions = inputs[self._sample], self._actions - self._actions.mean(0)
        gram = known.T.double() @ known.double() + 1e-3 * len(known) * torch.eye(known.shape[1])
        left = actions - inputs @ torch.linalg.solve(gram, (known.T @ actions[self._sample]).double()).float()
        errors, squares = [], known.square().sum(1)
        for part in rows.split(256):
            distances = torch.addmm(squares, inputs[part], known.T, alpha=-2)
            distances.masked_fill_(self._group[part, None] == self._group[self._sample], torch.inf)
            nearest = distances.topk(min(_NEIGHBOURS, len(known)), largest=False).indices
            errors.append(left[part] - left[self._sample[nearest]].mean(1))
        return torch.cat(errors)

    def _change(self, lag: int) -> float:
        rows = self._rows[self._rows - lag >= self._first]
        return self._share(self._actions[rows] - self._actions[rows - lag]) if len(rows) else math.inf

    def _share(self, errors: Tensor) -> float:
        return (errors.square().mean() / self._actions.var(0, correction=0).mean().clamp(min=1e-12)).item()


def _best_correlations(inputs: Tensor, targets: Tensor) -> Tensor:
    """For each column of `targets`, the strongest with any one column of `inputs`."""
    inputs, targets = (normalize(rows - rows.mean(0), dim=0, eps=1e-3) for rows in (inputs, targets))
    return (inputs.T @ targets).abs().amax(0)
