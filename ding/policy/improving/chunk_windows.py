"""Cuts a drawn window into what RL over chunks of actions learns from."""

from typing import NamedTuple

import torch
from torch import Tensor

from ding.core.types import Batch
from ding.rl_utils.returns import Masks, fold_n_step


class ChunkWindow(NamedTuple):
    """A window holds `history - 1` earlier steps, the drawn step with those that are `summed`, and one chunk more."""

    history: int
    played: int  # the actions in a chunk
    summed: int  # the rewards in a target. They are at least as many.

    @property
    def length(self) -> int:
        return self.history - 1 + self.summed + self.played

    def transitions(self, window: Batch, masks: Masks, gamma: float) -> Batch:
        """One for each window, [batch, ...]. Nothing is read from another episode.

        `obs` and `next_obs` are histories, the latest first, in which an episode's first observation repeats.
        `is_taken` marks the steps of `action` that lie in the episode, and `has_next` a `next_action` that all do.
        """
        now, link = self.history - 1, masks.link & ~window["first"].roll(-1, 0)
        columns = torch.arange(link.shape[1], device=link.device)
        is_reached = torch.cat([torch.ones_like(link[:1]), link[now:-1].cumprod(0).bool()])
        earliest = now - link[:now].flip(0).cumprod(0).sum(0)
        last = now + is_reached[: self.summed].sum(0) - 1

        def before(row: Tensor, count: int) -> list[Tensor]:
            return [window["obs"][(row - back).maximum(earliest), columns] for back in range(count)]

        rows = slice(now, now + self.summed)
        paid = window["reward"][rows]
        reward, discount, _ = fold_n_step(paid, paid, Masks(masks.boot[rows], link[rows]), gamma)
        found = {
            "obs": torch.stack(before(torch.full_like(last, now), self.history), 1),
            "action": window["action"][now : now + self.played].transpose(0, 1),
            "is_taken": is_reached[: self.played].T,
            "reward": reward,
            "discount": discount,
            "next_obs": torch.stack([window["next_obs"][last, columns], *before(last, now)], 1),
            "next_action": window["action"][now + self.summed :].transpose(0, 1),
            "has_next": is_reached[-1],
        }
        found |= {name: window[name][now] for name in ("weight", "obs_mask", "memory") if name in window}
        at_last = {"next_obs_mask": "next_obs_mask", "last_memory": "memory"}
        return found | {name: window[source][last, columns] for name, source in at_last.items() if source in window}
