"""HDF5 files: Minari's groups of episodes, and D4RL's flat columns."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ding.data.demos import Demos
from ding.data.formats.episodes import from_episodes, no_actions
from ding.utils.errors import InputError
from ding.utils.observations import as_records

_D4RL = dict(
    obs="observations",
    action="actions",
    next_obs="next_observations",
    reward="rewards",
    terminated="terminals",
    truncated="timeouts",
)
_MINARI = dict(
    obs="observations", action="actions", reward="rewards", terminated="terminations", truncated="truncations"
)


def read(file: Path) -> tuple[str, Demos]:
    try:
        import h5py
    except ImportError:
        raise InputError("It is HDF5, which needs h5py: install ding-rl with its 'hdf5' extra.") from None
    with h5py.File(file, "r") as root:
        if "observations" in root:
            columns = _columns(root, _D4RL)
            return "D4RL", Demos.from_arrays(**{"action": no_actions(len(columns["obs"])), **columns})
        names = sorted((name for name in root if re.fullmatch(r"episode_\d+", name)), key=lambda name: int(name[8:]))
        if not names:
            raise InputError(f"It holds {', '.join(root) or 'nothing'}, but neither observations nor episode_0.")
        return "Minari", from_episodes({name[8:]: _minari_episode(root[name], name[8:]) for name in names})


def _minari_episode(group: Any, label: str) -> dict[str, np.ndarray]:
    columns = _columns(group, _MINARI)
    obs, steps = columns.pop("obs", np.empty(0)), len(next(iter(columns.values()), ()))
    if len(obs) != steps + 1:
        raise InputError(
            f"Episode {label} has {len(obs)} observations for {steps} steps: it must include its last observation."
        )
    return {**columns, "obs": obs[:-1], "next_obs": obs[1:]}


def _columns(group: Any, names: dict[str, str]) -> dict[str, np.ndarray]:
    return {ours: _column(group[theirs]) for ours, theirs in names.items() if theirs in group}


def _column(node: Any) -> np.ndarray:
    """A group is a Dict, or a Tuple whose parts Minari names `_index_0` and so on."""
    if hasattr(node, "shape"):
        return node[()]
    return as_records({name.removeprefix("_index_"): _column(part) for name, part in node.items()})
