"""DI-engine's interface for a user's own reward model. `adapter.py` fits it into the loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from easydict import EasyDict
from torch.utils._pytree import tree_map

from ding.config.files import copy_tree
from ding.utils.files import PathLike, atomic_write
from ding.utils.run_folder import RunFolder

Step = dict[str, Any]
"""Tensors `obs`, `next_obs`, `action` and `reward` (the env's, of shape [1]), and a bool `done`."""


def as_numpy(value: Any) -> Any:
    """Of a tensor, an array or a number, or of dicts and tuples of those."""
    value = dict(value) if isinstance(value, Mapping) else value
    if isinstance(value, dict | tuple):
        return tree_map(as_numpy, value)
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


class BaseRewardModel(ABC):
    """A subclass is built as `Model(cfg, device=, tb_logger=)`."""

    config: Any = None
    """Defaults for `cfg`, as a dict."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:  # noqa: B027
        """It keeps nothing, so a subclass may call it or not."""

    @classmethod
    def default_config(cls) -> EasyDict:
        return EasyDict(copy_tree(cls.config or {}))

    @abstractmethod
    def estimate(self, data: list[Step]) -> list[Step]:
        """A new list, in the same order, with each `reward` replaced."""

    @abstractmethod
    def train(self) -> None:
        """Learn from what `collect_data` was given."""

    @abstractmethod
    def collect_data(self, data: list[Step]) -> None:
        """See the newest steps."""

    @abstractmethod
    def clear_data(self) -> None:
        """Forget them."""

    def load_expert_data(self, data: Any = None) -> None:  # noqa: B027
        """For a subclass to override and to call itself."""

    def reward_deepcopy(self, train_data: list[Step]) -> list[Step]:
        """Copies of the steps, whose rewards may be changed in place."""
        return [{**step, "reward": step["reward"].clone()} for step in train_data]

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:  # noqa: B027
        """The inverse of `state_dict`."""

    def save(self, path: PathLike, name: str = "best") -> None:
        with atomic_write(RunFolder(Path(path)).reward(name)) as stream:
            torch.save(self.state_dict(), stream)


def get_reward_model_cls(cfg: Mapping[str, Any]) -> type[BaseRewardModel]:
    """The class that makes what `create_reward_model` does."""
    from ding.compat.standalone import class_of

    return class_of(cfg)


def create_reward_model(cfg: Mapping[str, Any], device: str, tb_logger: Any) -> BaseRewardModel:
    """The model of type `cfg.type`, a user's or one of ours, for a loop of the caller's own."""
    from ding.compat.standalone import create

    return create(cfg, device, tb_logger)
