"""The file that holds a learned reward: each model's type, settings and weights, and the spaces that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from ding.config.binder import Binder
from ding.config.settings import REQUIRED, setting, unbind
from ding.core.errors import InputError, Problems
from ding.core.observations import children, is_nested, leaves
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec
from ding.core.state import Parts
from ding.reward_model.base import Context, Needs, RewardConfig
from ding.reward_model.mixer import Mixer, Term
from ding.utils.checkpoint import read_checkpoint, restore, save_checkpoint
from ding.utils.files import PathLike, user_path

REWARD_FOLDER = Path("reward_model", "ckpt")


@REWARD_MODEL_REGISTRY.register("frozen")
@dataclass(frozen=True, kw_only=True)
class FrozenConfig(RewardConfig):
    """A reward that an earlier run learned. It trains a new policy, and does not change."""

    load_path: Path = setting("load_path", REQUIRED, "That run's folder, or a file from its `reward_model/ckpt`.")

    @property
    def needs(self) -> Needs:
        return Needs(hidden_env_reward=True)

    @property
    def input_files(self) -> dict[str, Path]:
        return {"load_path": reward_file(self.load_path)}

    def read_input(self, spec: EnvSpec) -> "SavedReward":
        saved = SavedReward(self.load_path)
        require_same_spaces(saved.spec, spec.observation_space, spec.action_space, saved.path)
        return saved


def save_reward(mixer: Mixer, folder: Path, name: str) -> None:
    """Write a run's reward into its folder. `name` is "best" or "last"."""
    if content := reward_content(mixer):
        save_checkpoint(folder / REWARD_FOLDER / f"ckpt_{name}.pth.tar", content)
    for term in mixer.learned:
        term.model.save_own(folder, name)


def reward_file(path: Path) -> Path:
    """The file that holds the reward, given a run's folder or a file of its `reward_model/ckpt`."""
    return path / REWARD_FOLDER / "ckpt_last.pth.tar" if path.is_dir() else path


def reward_content(mixer: Mixer) -> dict[str, Any] | None:
    """What to save, or None where there is nothing that would mean anything outside the run."""
    if not mixer.learned or not all(term.model.portable for term in mixer.terms):
        return None
    context = mixer.learned[0].model.context
    spec = context.spec
    return {
        "env": spec.name,
        "observation_space": _space_content(spec.observation_space),
        "action_space": _space_content(spec.action_space),
        "horizon": spec.horizon,
        "gamma": context.gamma,
        "bootstraps_ends": context.bootstraps_ends,
        "terms": [
            {
                "type": term.kind,
                "name": term.name,
                "weight": term.weight,
                "demo_rows": term.model.context.demo_rows,
                "config": unbind(term.model.config),
                **Parts({"model": term.model.model}).state_dict(),
            }
            for term in mixer.terms
        ],
    }


class SavedReward:
    def __init__(self, path: PathLike) -> None:
        self.path = reward_file(user_path(path))
        self._content = content = read_checkpoint(self.path, holding="terms", kind="learned reward")
        self.gamma, self.bootstraps_ends = content["gamma"], content["bootstraps_ends"]
        observations, actions = _space(content["observation_space"]), _space(content["action_space"])
        self.spec = EnvSpec(content["env"], observations, actions, content["horizon"])
        self.configs = [(term["type"], self._bind(term)) for term in content["terms"]]

    def _bind(self, term: Mapping[str, Any]) -> RewardConfig:
        registered, problems = REWARD_MODEL_REGISTRY.find(term["type"], f"{self.path}: type"), Problems(str(self.path))
        config = Binder(term["config"], problems).bind(registered.Config)
        problems.raise_any()
        assert config is not None
        return config

    def terms(self, context: Context, weight: float = 1.0) -> list[Term]:
        """The models, frozen, for a run with that context. Its name goes before each of theirs."""
        terms = []
        for saved, (kind, config) in zip(self._content["terms"], self.configs, strict=True):
            name = "_".join(filter(None, [context.name, saved["name"]]))
            with torch.random.fork_rng(devices=[]):  # the initial weights are thrown away
                model = config.make_model(
                    REWARD_MODEL_REGISTRY[kind], replace(context, name=name, demo_rows=saved["demo_rows"])
                )
            restore(Parts({"model": model.model}), saved, self.path)
            terms.append(Term(kind, model, weight * saved["weight"], frozen=True))
        return terms


def require_same_spaces(spec: EnvSpec, observations: Any, actions: Any, source: object) -> None:
    """The bounds of observations may differ, as they do between an env and its variants. Those of actions may not."""
    learned = spec.observation_space
    if _layout(observations) != _layout(learned) or actions != spec.action_space:
        raise InputError(
            f"{source} was trained on {spec.name}, which observes {learned} and acts in {spec.action_space}. "
            f"This env observes {observations} and acts in {actions}."
        )


def _layout(space: Any) -> list[Any]:
    return [(path, leaf.shape if isinstance(leaf, Box) else leaf) for path, leaf in leaves(space)]


def _space_content(space: Any) -> dict[str, Any]:
    if is_nested(space):
        return {type(space).__name__: {key: _space_content(child) for key, child in children(space).items()}}
    if isinstance(space, Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, MultiDiscrete):
        return {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, MultiBinary):
        return {"bits": np.array(space.n).tolist()}
    return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}


def _space(content: Mapping[str, Any]) -> Any:
    if "Dict" in content:
        return Dict([(key, _space(child)) for key, child in content["Dict"].items()])
    if "Tuple" in content:
        return Tuple(map(_space, content["Tuple"].values()))
    if "n" in content or "nvec" in content:
        return (Discrete if "n" in content else MultiDiscrete)(**content)
    if "bits" in content:
        return MultiBinary(content["bits"])
    low, high = (np.array(content[name], content["dtype"]) for name in ("low", "high"))
    return Box(low, high, dtype=low.dtype.type)
