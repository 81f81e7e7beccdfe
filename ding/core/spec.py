"""What is known of an env before it is stepped."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ding.core.choices import mask_paths
from ding.core.observations import children, is_nested
from ding.core.teams import agents_of


@dataclass(frozen=True)
class EnvSpec:
    """An env's name, spaces and time limit."""

    name: str
    observation_space: Space
    action_space: Any
    horizon: int | None = None  # the time limit, where the env declares one
    hidden: tuple[int, ...] = ()  # the indices of an observation that are zeroed
    uses_masks: bool = True  # whether a mask of legal actions is heeded, where the env gives one
    copies: int = field(default=0, compare=False)  # the envs that it steps at once, if it is a vector env

    @property
    def mask_paths(self) -> list[tuple[str, ...]]:
        """The parts of an observation that hold a mask of legal actions, if any do."""
        return mask_paths(self.observation_space, self.action_space) if self.uses_masks else []

    @property
    def agents(self) -> tuple[str, ...]:
        """Their names, if the env is a team."""
        return agents_of(self.observation_space, self.action_space)

    def as_content(self) -> dict[str, Any]:
        """In plain values, for a file."""
        spaces = {name: space_content(getattr(self, name)) for name in ("observation_space", "action_space")}
        others = {"horizon": self.horizon, "hidden": list(self.hidden), "uses_masks": self.uses_masks}
        return {"env": self.name, **spaces, **others}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        observations, actions = space_from(content["observation_space"]), space_from(content["action_space"])
        others = content["horizon"], tuple(content["hidden"]), content["uses_masks"]
        return cls(content["env"], observations, actions, *others)


def space_content(space: Any) -> dict[str, Any]:
    if is_nested(space):
        return {type(space).__name__: {key: space_content(child) for key, child in children(space).items()}}
    if isinstance(space, MultiBinary):
        return {"bits": np.array(space.n).tolist()}
    if isinstance(space, Discrete):
        return {"n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
    if isinstance(space, MultiDiscrete):
        return {"nvec": space.nvec.tolist(), "start": space.start.tolist(), "dtype": str(space.dtype)}
    # An image's bounds are one number each.
    low, high = (bound.flat[0] if len(np.unique(bound)) == 1 else bound for bound in (space.low, space.high))
    return {"low": low.tolist(), "high": high.tolist(), "shape": list(space.shape), "dtype": str(space.dtype)}


def space_from(content: Mapping[str, Any]) -> Any:
    if "Dict" in content:
        return Dict([(key, space_from(child)) for key, child in content["Dict"].items()])
    if "Tuple" in content:
        return Tuple(map(space_from, content["Tuple"].values()))
    if "bits" in content:
        return MultiBinary(content["bits"])
    dtype = np.dtype(content.get("dtype", "float32" if "low" in content else "int64")).type
    if "nvec" in content:
        return MultiDiscrete(content["nvec"], dtype, start=content["start"])
    if "n" in content:  # older versions of Gymnasium take no dtype
        return Discrete(content["n"], start=content.get("start", 0), **({} if dtype is np.int64 else {"dtype": dtype}))
    shape = content.get("shape", np.shape(content["low"]))
    low, high = (np.full(shape, content[bound], dtype) for bound in ("low", "high"))
    return Box(low, high, dtype=dtype)
