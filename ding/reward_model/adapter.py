"""A user's `BaseRewardModel`, as one of the loop's reward models."""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from easydict import EasyDict
from torch import Tensor

from ding.config.files import merged
from ding.config.settings import OpenSection
from ding.core.errors import InputError, RunError, describe
from ding.core.observations import Packer
from ding.core.spec import EnvSpec
from ding.core.state import Fields
from ding.core.types import Batch, Columns
from ding.data.replay.view import ReplayView
from ding.reward_model.base import Cadence, Context, RewardConfig, RewardModel
from ding.reward_model.protocol import BaseRewardModel, Step, as_numpy

_READ = ("obs", "action", "env_reward", "next_obs", "terminated", "truncated")
_NUMPY_DATA: list[Any] = [np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], np.float64().__reduce__()[0]]
_NUMPY_DATA += [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]


@dataclass(frozen=True, kw_only=True)
class UserRewardConfig(RewardConfig, OpenSection):
    no_effect = ()  # the user's model may read any key

    def make_model(self, registered: type, context: Context) -> RewardModel:
        return UserReward(registered, self, context)


def to_steps(columns: Columns, spec: EnvSpec) -> list[Step]:
    """From [time, env, ...], one env after another. The tensors are on the CPU, and the caller's to change."""
    rows = {name: column.swapaxes(0, 1).reshape(-1, *column.shape[2:]).copy() for name, column in columns.items()}
    unpack = Packer(spec.observation_space).unpack
    fields = {
        "obs": _tensors(unpack(rows["obs"])),
        "next_obs": _tensors(unpack(rows["next_obs"])),
        "action": _tensors(Packer(spec.action_space).unpack(rows["action"])),
        "reward": _tensors(rows["env_reward"]),
        "done": (rows["terminated"] | rows["truncated"]).tolist(),
    }
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _tensors(column: np.ndarray) -> Sequence[Any]:
    if names := column.dtype.names:
        parts = zip(*(_tensors(column[name].copy()) for name in names), strict=True)
        return [dict(zip(names, row, strict=True)) for row in parts]
    return torch.from_numpy(column if column.ndim > 1 else column[:, None]).unbind()


class _Scalars:
    """Stands in for a TensorBoard writer. Scalars join the run's own, and all else is dropped."""

    def __init__(self) -> None:
        self.latest: Batch = {}

    def add_scalar(self, tag: str, scalar_value: Any, *_: Any, **__: Any) -> None:
        self.latest[tag.removeprefix("reward_model/")] = torch.as_tensor(scalar_value).detach().float()

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("_"):
            raise AttributeError(name)
        return _ignore


def _ignore(*_: Any, **__: Any) -> None:
    pass


class _OwnState:
    """The user's `state_dict`, as bytes of its own: one that `weights_only` refuses must not spoil a checkpoint."""

    def __init__(self, model: BaseRewardModel) -> None:
        self._model = model

    def state_dict(self) -> dict[str, Any]:
        torch.save(self._model.state_dict(), stream := io.BytesIO())
        return {"file": np.frombuffer(stream.getbuffer(), np.uint8)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.load(state["file"])

    def load(self, file: np.ndarray) -> None:
        try:
            with torch.serialization.safe_globals(_NUMPY_DATA):
                place = None if torch.cuda.is_available() else "cpu"
                content = torch.load(io.BytesIO(file.tobytes()), place, weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"the state_dict of {type(self._model).__name__} is more than plain data, so it cannot be restored "
                f"({describe(error)[:120]}). Return only tensors, arrays, numbers, text, lists and dicts"
            ) from None
        self._model.load_state_dict(content)


class UserReward(RewardModel[UserRewardConfig]):
    """`estimate` is given single steps, before any n-step sum or advantage is made of them."""

    capturable, saves_own_file = False, True

    def __init__(self, kind: type[BaseRewardModel], config: UserRewardConfig, context: Context) -> None:
        super().__init__(config, context)
        settings = EasyDict(merged(kind.default_config(), config.raw))
        self._scalars, self._trainings = _Scalars(), 0
        self._cadence = Cadence(settings.get("target_new_data_count", 1))
        self._clear_every = settings.get("clear_buffer_per_iters", 1)
        self.inner = kind(settings, device=context.runtime.device.type, tb_logger=self._scalars)
        self.portable = all(
            getattr(kind, name) is not getattr(BaseRewardModel, name) for name in ("state_dict", "load_state_dict")
        )
        self._own = _OwnState(self.inner)
        self.running_state = {"cadence": self._cadence, "count": Fields(self, "_trainings"), "own": self._own}

    def observe_round(self, steps: Columns) -> None:
        self._cadence.add(steps)
        self.inner.collect_data(to_steps({name: steps[name] for name in _READ}, self.context.spec))

    def train(self, replay: ReplayView) -> Batch:
        if not self._cadence.take():
            return {}
        self.inner.train()
        self._trainings += 1
        if self._trainings % self._clear_every == 0:
            self.inner.clear_data()
        return dict(self._scalars.latest)

    def score(self, steps: Batch) -> Tensor:
        shape = steps["env_reward"].shape
        columns = {name: as_numpy(steps[name] if len(shape) == 2 else steps[name][:, None]) for name in _READ}
        given = to_steps(columns, self.context.spec)
        scored = self.inner.estimate(given)
        if not isinstance(scored, list | tuple) or len(scored) != len(given):
            raise RunError(f"{type(self.inner).__name__}.estimate must return a list as long as the one it is given.")
        rewards = torch.tensor([as_numpy(step["reward"]).item() for step in scored], dtype=torch.float32)
        if not rewards.isfinite().all():
            raise RunError(f"{type(self.inner).__name__}.estimate gave a NaN or infinite reward.")
        return rewards.view(-1, shape[0]).T.reshape(shape).to(self.runtime.device)

    def extra_scoring_state(self) -> dict[str, Any]:
        return {"own": torch.from_numpy(self._own.state_dict()["file"])}

    def load_extra_scoring_state(self, state: Mapping[str, Any]) -> None:
        self._own.load(state["own"].numpy())

    def save_own(self, folder: Path, name: str) -> None:
        self.inner.save(str(folder), name)
