"""The file that holds a learned reward: each model's type, settings and weights, and the spaces that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from gymnasium.spaces import Box

from ding.config.binder import Binder
from ding.config.settings import REQUIRED, setting, unbind
from ding.core.errors import InputError, Problems
from ding.core.observations import leaves
from ding.core.registry import REWARD_MODEL_REGISTRY
from ding.core.spec import EnvSpec, space_content
from ding.reward_model.adapter import UserRewardConfig
from ding.reward_model.base import Context, Needs, RewardConfig
from ding.reward_model.mixer import Mixer
from ding.reward_model.protocol import BaseRewardModel
from ding.reward_model.terms import Term, make_term
from ding.utils.checkpoint import read_checkpoint, save_checkpoint
from ding.utils.files import PathLike, user_path
from ding.utils.run_folder import RunFolder


@REWARD_MODEL_REGISTRY.register("frozen")
@dataclass(frozen=True, kw_only=True)
class FrozenConfig(RewardConfig):
    """A reward that an earlier run learned. It trains a new policy, and does not change."""

    load_path: Path = setting(
        "load_path", REQUIRED, "The folder of the run that learned the reward, or a file from its `reward_model/ckpt`."
    )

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


def save_reward(mixer: Mixer, folder: RunFolder, name: str) -> None:
    """Write a run's reward into its folder. `name` is "best" or "last"."""
    own_files = [term.model for term in mixer.learned if term.model.saves_own_file and not term.frozen]
    if content := reward_content(mixer):
        save_checkpoint(folder.reward(name, beside_users=bool(own_files)), content)
    for model in own_files:
        model.save_own(folder.path, name)


def reward_file(path: Path) -> Path:
    """The file that holds the reward, given a run's folder or a file of its `reward_model/ckpt`.

    It is `ckpt_last` or `ckpt_best`. Where a model's own `save` has those names, it is `reward_last` or `reward_best`.
    """
    file = path if path.is_file() or not (run := RunFolder.named(path)).path.is_dir() else run.reward()
    beside = file.with_name(file.name.replace("ckpt_", "reward_", 1))
    return beside if beside.is_file() else file


def reward_content(mixer: Mixer) -> dict[str, Any] | None:
    """What to save, or None where there is nothing that would mean anything outside the run."""
    if not mixer.learned or not all(term.model.portable for term in mixer.terms):
        return None
    context = mixer.learned[0].model.context
    return {
        **context.spec.as_content(),
        "gamma": context.gamma,
        "bootstraps_ends": context.bootstraps_ends,
        "terms": [
            {
                "type": term.kind,
                "name": term.name,
                "weight": term.weight,
                "demo_rows": term.model.context.demo_rows,
                "config": unbind(term.model.config),
                "module": REWARD_MODEL_REGISTRY[term.kind].__module__,
                **term.scoring_state(),
            }
            for term in mixer.terms
        ],
    }


class SavedReward:
    def __init__(self, path: PathLike) -> None:
        self.path = reward_file(user_path(path))
        self._content = content = read_checkpoint(self.path, holding="terms", kind="learned reward")
        self.gamma, self.bootstraps_ends = content["gamma"], content["bootstraps_ends"]
        self.spec = EnvSpec.from_content(content)
        self.configs = [(term["type"], self._bind(term)) for term in content["terms"]]

    def _bind(self, term: Mapping[str, Any]) -> RewardConfig:
        if (kind := term["type"]) not in REWARD_MODEL_REGISTRY:
            module = term["module"]
            home = "the script or config file that defines it" if module == "__main__" else f"the module {module}"
            raise InputError(
                f"{self.path} holds a reward model of type {kind!r}, which is not registered. Import {home} first, "
                "or list it under reward_model.import_names in the create config."
            )
        registered, problems = REWARD_MODEL_REGISTRY[kind], Problems(str(self.path))
        section = UserRewardConfig if issubclass(registered, BaseRewardModel) else registered.Config
        config = Binder({"config": term["config"]}, problems).bind(section, "config")
        problems.raise_any()
        assert config is not None
        return config

    def terms(self, context: Context, weight: float = 1.0) -> list[Term]:
        """The models, frozen, for a run with that context. Its name goes before each of theirs."""
        terms = []
        for saved, (kind, config) in zip(self._content["terms"], self.configs, strict=True):
            name = "_".join(filter(None, [context.name, saved["name"]]))
            own, registered = replace(context, name=name, demo_rows=saved["demo_rows"]), REWARD_MODEL_REGISTRY[kind]
            with torch.random.fork_rng(devices=[]):  # the initial weights are thrown away
                terms.append(make_term(kind, registered, config, own, weight * saved["weight"], frozen=True))
            try:
                terms[-1].load_scoring_state(saved)
            except InputError as error:
                raise InputError(f"{self.path} cannot be loaded as {registered.__name__}: {error}.") from None
        return terms


def require_same_spaces(spec: EnvSpec, observations: Any, actions: Any, source: object) -> None:
    """The bounds of observations may differ, as they do between an env and its variants. Those of actions may not."""
    learned = spec.observation_space
    if _layout(observations) != _layout(learned) or _layout(actions, bounds=True) != _layout(
        spec.action_space, bounds=True
    ):
        raise InputError(
            f"{source} was trained on {spec.name}, which observes {learned} and acts in {spec.action_space}. "
            f"This env observes {observations} and acts in {actions}."
        )


def _layout(space: Any, bounds: bool = False) -> list[Any]:
    """The width of a Discrete or MultiDiscrete space's integers is left out, since it changes no value."""
    return [
        (path, (leaf if bounds else leaf.shape) if isinstance(leaf, Box) else space_content(leaf) | {"dtype": None})
        for path, leaf in leaves(space)
    ]
