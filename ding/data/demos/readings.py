"""Decodes the values that `columns` explains: actions written as words, and the parts of a flat vector."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ding.core.errors import InputError
from ding.core.observations import as_records
from ding.core.types import Columns
from ding.data.demos.names import READINGS, Names, listed

_PARTS_KEYS = {"obs": "obs_parts", "next_obs": "obs_parts", "action": "action_parts"}


def action_numbers(words: np.ndarray, names: Names) -> np.ndarray:
    """The number of each action that is written as a word. Letter case and outer spaces are ignored."""
    given = {str(word).strip().lower(): number for word, number in names.readings.get("action_names", {}).items()}
    distinct, index = np.unique(np.char.lower(np.char.strip(words.astype(str))), return_inverse=True)
    if unknown := [word for word in distinct.tolist() if word not in given]:
        example = {word[:40]: given.get(word, "?") for word in distinct.tolist()[:8]}
        raise InputError(
            f"Its actions include words that have no number: {listed(unknown)}. Give the env's number for each, as in "
            f"columns={json.dumps({'action_names': example}, ensure_ascii=False)}."
        )
    return np.array([given[word] for word in distinct.tolist()])[index].reshape(words.shape)


def with_named_parts(steps: Columns, names: Names) -> Columns:
    return steps | {
        name: _records(steps[name].reshape(len(steps[name]), -1), names.readings[key], key)
        for name, key in _PARTS_KEYS.items()
        if name in steps and key in names.readings and not steps[name].dtype.names
    }


def _records(values: np.ndarray, positions: Any, key: str) -> np.ndarray:
    if isinstance(positions, Mapping):
        return as_records({name: _records(values, part, key) for name, part in positions.items()})
    try:
        return values[:, np.array(positions)]
    except (IndexError, ValueError):
        raise InputError(
            f"columns gives {positions!r:.60} in {key}, which must be {READINGS[key]}, each below {values.shape[1]}."
        ) from None
