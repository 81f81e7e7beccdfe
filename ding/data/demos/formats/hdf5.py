"""HDF5 files: Minari's groups of episodes, and the flat columns of D4RL and of DI-engine."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import as_records
from ding.data.demos.base import Demos
from ding.data.demos.formats.episodes import from_episodes, no_actions
from ding.data.demos.writers import COLUMNS, FORMAT_VERSION, import_h5py
from ding.utils.files import require_known_version
from ding.utils.memory import require_room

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
    with import_h5py().File(file, "r") as root:
        sizes: list[int] = []
        root.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
        require_room(2 * sum(sizes), "Unpacked and checked, it")
        if "obs" in root:
            require_known_version(int(root.attrs.get("format_version", 1)), FORMAT_VERSION, "It")
            columns = _columns(root, {"terminated": "done"}) | _columns(root, {name: name for name in COLUMNS})
            return "DI-engine HDF5", Demos.from_arrays(**{"action": no_actions(len(columns["obs"])), **columns})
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
