"""Whether episodes end as the demonstration with the nearest start does.

`expert_distance` compares where states lie, so it cannot see whether the right end followed the right cue or goal.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

ALIKE = 1.0
"""Two starts, or two ends, are alike if no value differs by this many of its standard deviations."""

_MOST_DEMOS = 300


class Ends(NamedTuple):
    """What is kept of an episode."""

    start: np.ndarray  # its first observation
    states: np.ndarray  # evenly spaced over it
    last_action: np.ndarray
    terminated: bool


def compare_endings(
    played: Sequence[Ends],
    shown: Sequence[Ends],
    state_features: Callable[[np.ndarray], Tensor],
    action_features: Callable[[np.ndarray], Tensor],
) -> dict[str, float]:
    """The features are standardised. The result holds shares of episodes:

    `played`: of the played ones, those that end like the demonstration with the nearest start.
    `shown`: the same of the demonstrations, each held out in turn. It is low where a start does not settle the end.
    `by_chance`: the same of any two demonstrations. It is low where there is more than one way to end.
    `known_starts`: of the played ones, those that start like some demonstration.
    `known_shown`: the same of the demonstrations, each held out in turn. Besides, `demos` is their number.
    """

    def summary(episode: Ends) -> tuple[Tensor, Tensor, Tensor]:
        """A termination is one moment, whose action may not show in any state. Else a tenth is averaged."""
        tenth, start = -(-len(episode.states) // 10), state_features(episode.start[None])[0]
        early = state_features(episode.states[:tenth]).mean(0)
        late = state_features(episode.states[-1 if episode.terminated else -tenth :]).mean(0)
        action = action_features(episode.last_action[None])[0] * bool(episode.terminated)
        return start, torch.cat([start, early]), torch.cat([late, action])

    (starts, openings, ends), (shown_starts, shown_openings, shown_ends) = (
        map(torch.stack, zip(*map(summary, side), strict=True)) for side in (played, shown[:_MOST_DEMOS])
    )
    others = ~torch.eye(len(shown_ends), dtype=torch.bool)
    among_shown = _alike(shown_ends, shown_ends)
    nearest_other = torch.cdist(shown_openings, shown_openings).masked_fill(~others, torch.inf).argmin(1, keepdim=True)
    nearest = torch.cdist(openings, shown_openings).argmin(1, keepdim=True)
    shares = {
        "played": _alike(ends, shown_ends).gather(1, nearest),
        "shown": among_shown.gather(1, nearest_other),
        "by_chance": among_shown[others] if others.any() else among_shown,
        "known_starts": _alike(starts, shown_starts).any(1),
        "known_shown": (_alike(shown_starts, shown_starts) & others).any(1),
    }
    return {name: agrees.double().mean().item() for name, agrees in shares.items()} | {"demos": len(shown_ends)}


def _alike(rows: Tensor, others: Tensor) -> Tensor:
    return torch.cdist(rows, others, p=torch.inf) < ALIKE
