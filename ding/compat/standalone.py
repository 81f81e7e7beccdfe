"""Our reward models behind DI-engine's interface, for a training loop of the user's own."""

import functools
import importlib
import itertools
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from easydict import EasyDict
from gymnasium.spaces import Box, Discrete

from ding.accel.runtime import Runtime
from ding.compat.steps import as_numpy, to_columns
from ding.config.binder import Binder
from ding.config.files import copy_tree, merged
from ding.core.aliases import REWARD_CLASSES
from ding.core.errors import InputError, Problems
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts
from ding.core.types import Batch, Columns
from ding.data.demos.checks import fit_to_env
from ding.data.demos.loading import load_demos, name_of
from ding.reward_model.base import Context
from ding.reward_model.env import EnvReward, EnvRewardConfig
from ding.reward_model.imitation.base import ImitationConfig
from ding.reward_model.mixer import Mixer
from ding.reward_model.protocol import BaseRewardModel, Step
from ding.reward_model.terms import Term

_STANDALONE = ("gail", "pwil", "red", "pdeil", "rnd", "icm")


def _registered(cfg: Mapping[str, Any]) -> Any:
    for name in cfg.get("import_names", ()):
        importlib.import_module(name)
    return REWARD_MODEL_REGISTRY.find(cfg.get("type"), "reward_model.type")


def class_of(cfg: Mapping[str, Any]) -> type[BaseRewardModel]:
    kind = _registered(cfg)
    return kind if issubclass(kind, BaseRewardModel) else class_for(cfg["type"])


def create(cfg: Mapping[str, Any], device: str, tb_logger: Any) -> BaseRewardModel:
    kind = _registered(cfg)
    if issubclass(kind, BaseRewardModel):
        return kind(EasyDict(merged(kind.default_config(), cfg)), device=device, tb_logger=tb_logger)
    _require_standalone(cfg["type"])
    return Standalone(cfg, device, tb_logger)


@functools.cache
def class_for(kind: str) -> type[BaseRewardModel]:
    """One of DI-engine's classes, such as `GailRewardModel`: `Standalone`, for a config that need not name its type."""

    def __init__(self: Standalone, config: Mapping[str, Any], device: str = "cpu", tb_logger: Any = None) -> None:
        _require_standalone(kind)
        Standalone.__init__(self, {**config, "type": kind}, device, tb_logger)

    name = next((name for name, its in REWARD_CLASSES.items() if its == kind), "Standalone")
    return type(
        name, (Standalone,), {"__init__": __init__, "__module__": "ding.reward_model", "config": {"type": kind}}
    )


def _require_standalone(kind: str) -> None:
    if kind not in _STANDALONE:
        raise InputError(f"reward_model.type {kind!r} runs only in a pipeline. Choose from: {', '.join(_STANDALONE)}.")


class Standalone(BaseRewardModel):
    """There is no env to ask, so its spaces and scales come from the first steps that it is given."""

    def __init__(self, cfg: Mapping[str, Any], device: str, tb_logger: Any) -> None:
        self._kind, self._writer, self._trainings = cfg["type"], tb_logger, itertools.count()
        binder = Binder(
            {"reward_model": {key: copy_tree(value) for key, value in cfg.items() if key != "type"}},
            problems := Problems(),
        )
        self._config: Any = binder.bind(REWARD_MODEL_REGISTRY[self._kind].Config, "reward_model", repr(self._kind))
        binder.finish()
        problems.raise_any()
        self._runtime = Runtime(torch.initial_seed() % 2**63, torch.device(device))
        self._rng = self._runtime.rng("steps")
        config = self._config
        self._demos = (
            load_demos(config.demos_path, columns=config.columns, trust_pickle=config.trust_pickle)
            if isinstance(config, ImitationConfig)
            else None
        )
        self._mixer: Mixer | None = None
        self._waiting_state: Mapping[str, Any] = {}
        self._collected: list[Columns] = []

    def _columns(self, data: list[Step]) -> tuple[Mixer, Columns]:
        """The steps as one env's, [time, 1, ...]."""
        if self._mixer is None:
            self._spec = self._spec_of(data)
        steps = {name: column[:, None] for name, column in to_columns(data, self._spec).items()}
        if self._mixer is None:
            # A caller's loop bootstraps as it sees fit, so no reward is added for an absorbing state.
            twice = {name: np.concatenate([column, column]) for name, column in steps.items()}  # one step has no spread
            context = Context(self._spec, self._runtime, 0.99, True, self._kind, len(self._demos or ()), twice)
            model = REWARD_MODEL_REGISTRY[self._kind](self._config, context)
            if self._demos is not None:
                model.set_demos(fit_to_env(self._demos, self._spec, name_of(self._config.demos_path)))
            terms = [
                Term(self._kind, model, 1.0),
                Term("env", EnvReward(EnvRewardConfig(), context), self._config.env_weight),
            ]
            self._mixer = Mixer(terms, self._runtime)
            self._parts = Parts({"model": model.scoring_state, **model.training_state})
            self.load_state_dict(self._waiting_state)
        return self._mixer, steps

    def _spec_of(self, data: list[Step]) -> EnvSpec:
        obs, actions = as_numpy(data[0]["obs"]), np.array([as_numpy(step["action"]) for step in data])
        observations = Box(0, 255, obs.shape, np.uint8) if obs.dtype == np.uint8 else Box(-np.inf, np.inf, obs.shape)
        if actions.dtype.kind == "f":
            return EnvSpec("of these steps", observations, Box(-np.inf, np.inf, actions.shape[1:]))
        stated = np.max(getattr(self._config, "action_shape", None) or getattr(self._config, "a_size", None) or 2)
        seen = max(actions.max(), self._demos.action.max() if self._demos else 0) + 1
        return EnvSpec("of these steps", observations, Discrete(int(max(stated, seen))))

    def collect_data(self, data: list[Step]) -> None:
        mixer, steps = self._columns(data)
        self._collected.append(mixer.observe(steps))

    def train(self) -> None:
        if self._mixer is None or not self._collected:
            return
        rows = {name: np.concatenate([steps[name][:, 0] for steps in self._collected]) for name in self._collected[0]}

        def sample(count: int, columns: Collection[str]) -> Batch:
            index = self._rng.integers(len(rows["obs"]), size=count)
            return self._runtime.batch({name: rows[name][index] for name in columns})

        replay: Any = SimpleNamespace(sample=sample)  # all that these models use of a `ReplayView`
        metrics, number = self._mixer.train(replay), next(self._trainings)
        for name, values in metrics.items() if self._writer is not None else ():
            self._writer.add_scalar(f"reward_model/{name}", values.mean().item(), number)

    def estimate(self, data: list[Step]) -> list[Step]:
        """To PWIL, the steps are in time order, and start an episode."""
        mixer, steps = self._columns(data)
        scores = mixer.rewards(self._runtime.batch(mixer.annotator()(steps)))
        return [
            {**step, **{name: column[row].cpu() for name, column in scores.items()}} for row, step in enumerate(data)
        ]

    def clear_data(self) -> None:
        self._collected.clear()

    def state_dict(self) -> dict[str, Any]:
        return dict(self._waiting_state) if self._mixer is None else self._parts.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._waiting_state = state
        if state and self._mixer is not None:
            self._parts.load_state_dict(state)
