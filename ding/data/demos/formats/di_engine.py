"""DI-engine's demonstrations: a pickled list of one dict a step, or a list of such lists."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import as_records
from ding.data.demos.base import Demos


def from_content(content: Sequence[Any]) -> Demos:
    if isinstance(content[0], list):
        episode = np.repeat(np.arange(len(content)), [len(steps) for steps in content])
        return _from_steps([step for steps in content for step in steps], episode)
    return _from_steps(content, None)


def _from_steps(steps: Sequence[Any], episode: np.ndarray | None) -> Demos:
    obs, action, next_obs, done = (_gather(steps, name) for name in ("obs", "action", "next_obs", "done"))
    reward = _gather(steps, "reward") if "reward" in steps[0] else None
    done = done.reshape(len(steps)).astype(bool)
    ours = {name: _gather(steps, name) for name in ("terminated", "truncated", "episode") if name in steps[0]}
    if reward is not None and reward[0].size > 1:
        next_obs, done = _unfold(obs, next_obs, done, _gather(steps, "value_gamma").reshape(len(steps)))
        ours |= {name: ours[name] & done for name in ours.keys() - {"episode"}}
        reward = reward[:, 0]
    if action.dtype.kind in "iu" and action.shape[1:] == (1,):
        action = action[:, 0]
    if "episode" not in ours:
        ours["episode"] = _chain(obs, next_obs, done) if episode is None else episode
    return Demos.from_arrays(obs, action, next_obs, reward, **{"terminated": done, **ours})


def _gather(steps: Sequence[Any], name: str) -> np.ndarray:
    values: list[Any] = [step.get(name) if isinstance(step, Mapping) else None for step in steps]
    shape = np.shape(values[0])
    for row, value in enumerate(values):
        if value is None:
            raise InputError(f"Step {row} has no {name}.")
        if np.shape(value) != shape:
            raise InputError(f"The {name} of step {row} has shape {np.shape(value)}, unlike that of step 0.")
    return as_records(values)


def _unfold(
    obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray, value_gamma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One-step `next_obs` and `done`, from rows that look n steps ahead.

    An env's rows come in consecutive runs. Only a run's last row looks one step ahead, so it is discounted least.
    """
    last = value_gamma == value_gamma.max()
    if last.all() or not last[-1]:
        raise InputError("Its rows hold n-step returns that cannot be taken apart. Record it with policy.nstep=1.")
    single = next_obs.copy()
    single[~last] = obs[1:][~last[:-1]]
    return single, done & last


def _chain(obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray) -> np.ndarray:
    """Episode labels for rows of several envs, interleaved: a row goes on from one whose `next_obs` is its `obs`."""
    waiting: defaultdict[bytes, list[int]] = defaultdict(list)
    labels = np.empty(len(obs), int)
    for row in range(len(obs)):
        candidates = waiting[obs[row].tobytes()]
        labels[row] = candidates.pop() if candidates else row
        if not done[row]:
            waiting[next_obs[row].tobytes()].append(labels[row])
    return labels
