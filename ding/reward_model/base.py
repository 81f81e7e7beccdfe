"""What the mixer asks of a reward model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding.accel.runtime import Runtime
from ding.config.settings import OpenSection, Section, parse_columns, parse_demos, setting
from ding.core.errors import RunError
from ding.core.spec import EnvSpec
from ding.core.state import Fields, Stateful
from ding.core.types import Batch, Columns
from ding.data.demos.base import Demos
from ding.data.replay.view import ReplayView
from ding.utils.run_folder import RunFolder

Annotator = Callable[[Columns], Columns]
"""From the next steps of some envs, [time, env, ...], to extra columns for them."""


@dataclass(frozen=True)
class Context:
    """What a reward model may know of its run."""

    spec: EnvSpec
    runtime: Runtime
    gamma: float
    bootstraps_ends: bool = False  # policy.learn.ignore_done: a termination then needs no absorbing state
    name: str = ""  # unique in the run, for columns and random streams
    demo_rows: int = 0
    random_steps: Columns = field(default_factory=dict)  # a uniformly random policy's, as a yardstick
    log_prob: Callable[[Tensor, Tensor], Tensor] | None = None  # the current policy's, of (obs, action)


Film = Callable[[int, int, np.ndarray, np.ndarray], tuple[list[np.ndarray], Any, float]]
"""Plays a training episode again, given its env's index, its number, the actions before a stretch, and those in it.

Returns the stretch's frames, its last observation, and the env's frames a second.
"""


@dataclass(frozen=True)
class RunServices:
    """What a reward model may use once its run has started."""

    folder: RunFolder
    resources: ExitStack  # closed with the run
    film: Film
    play: Callable[[Callable[[np.ndarray], np.ndarray], int, int], Demos]  # an actor's episodes, by count and seed


@dataclass(frozen=True)
class Needs:
    """What a reward model asks of the policy, and of the models that it is mixed with."""

    text: bool = False  # it scores a language model's completions, not an env's steps
    action_probabilities: bool = False
    second_critic: bool = False  # its scores go to a critic of their own, in the column `intrinsic_reward`
    expert_share: float = 0.0  # of the policy's draws that are its demonstrations. It takes an off-policy learner.
    own_steps_only: bool = False  # it cannot score the expert steps that another model mixes into draws
    recorded_reward: bool = False  # it can score those only if they hold the env's reward
    new_steps: bool = False  # it follows the policy as that learns, so an offline run cannot use it
    hidden_env_reward: bool = False  # it stands for the whole task, so the policy must not observe the env's reward


@dataclass(frozen=True, kw_only=True)
class RewardConfig(Section):
    """The settings of a reward model. They also declare what it reads and needs, before it is built."""

    weight: float = setting("weight", 1.0, "This model's share of the reward, in a list of models.")

    no_effect: ClassVar[tuple[str, ...]] = ("import_names", "clear_buffer_per_iters", "reward_model_path")

    @property
    def env_weight(self) -> float:
        """The weight that this model leaves to the env's reward, unless a list says otherwise."""
        return 0.0

    @property
    def needs(self) -> Needs:
        return Needs()

    @property
    def own_name(self) -> str | None:
        """What logs call the model, where that is not its type."""
        return None

    @property
    def input_files(self) -> dict[str, Path]:
        """The files or folders that it reads, by their key within this section."""
        return {}

    def in_folder(self, folder: Path) -> Self:
        """This config, with each path that defaults to the run's folder filled in."""
        return self

    def read_input(self, spec: EnvSpec) -> Any:
        """What `input_files` hold, checked against the env: demonstrations, a saved reward, or None."""
        return None

    def mismatches(self, spec: EnvSpec) -> list[str]:
        """Why this model cannot work with this env. Each reason starts with its key."""
        return []

    def rival_updates(self, steps: int) -> float:
        """For an adversarial model, its mean number of updates in a round of that many env steps. Otherwise 0."""
        return 0.0

    def make_model(self, registered: type, context: Context) -> "RewardModel":
        return registered(self, context)


@dataclass(frozen=True, kw_only=True)
class DemoSettings(RewardConfig):
    """For models that read demonstrations."""

    expert_data_path: Any = setting(
        "expert_data_path", None, "The demonstrations: a file, a folder, a `Demos`, or a list of these.", parse_demos
    )
    columns: dict[str, Any] | None = setting(
        "columns", None, "Maps ding's column names to the file's names or positions, as in `load_demos`.", parse_columns
    )


@dataclass(frozen=True, kw_only=True)
class MinibatchSettings(RewardConfig):
    """For models that train a network."""

    batch_size: int = setting("batch_size", 64, "Steps in one update.", at_least=1)
    learning_rate: float = setting("learning_rate", 1e-3, "Adam's learning rate.", at_least=0)


def _require_settings(config: type[RewardConfig]) -> None:
    if any(isinstance(value, Field) for base in config.__mro__ for value in vars(base).values()):
        raise TypeError(f"{config.__qualname__} needs the decorator @dataclass(frozen=True, kw_only=True).")
    for declared in fields(config):
        name = declared.name
        if not declared.metadata and not issubclass(config, OpenSection):
            raise TypeError(f'{config.__qualname__}.{name} must be made by setting("{name}", default, meaning).')
        if name != "weight" and hasattr(RewardConfig, name):
            raise TypeError(f"{config.__qualname__}.{name} hides a member of RewardConfig. Give it another name.")


C = TypeVar("C", bound=RewardConfig)


class RewardModel(ABC, Generic[C]):
    """Scores steps when they are drawn, so that no stale reward is ever stored.

    A subclass supplies `score`, and `observe` and `train` if it learns. It may read `config`, `spec`, `device` and
    `rng`, and its own attributes are saved with the run. docs/reward_models.md is the reference; other members of this
    class serve the built-in models, and may change.
    """

    Config: ClassVar[type[RewardConfig]] = RewardConfig
    """Its settings: a frozen dataclass whose fields are made by `setting`."""

    unsaved: ClassVar[tuple[str, ...]] = ()
    """The names of attributes to leave out of checkpoints and of the saved reward."""

    capturable = True
    """False keeps `score` eager under every executor."""

    portable = True  # whether it can score steps outside its own run
    saves_own_file = False
    takes_tensors = False  # whether `observe_round` and `train` can do with steps that stay on the device

    def __init__(self, config: C, context: Context) -> None:
        self.config, self.context, self.runtime = config, context, context.runtime
        self.spec, self.device = context.spec, context.runtime.device
        self.rng = context.runtime.rng(f"reward_model.{context.name}")
        self.scoring_state = nn.ModuleDict()  # all that scoring needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.running_state: dict[str, Stateful] = {}  # counters and the like, which only a resumed run needs

    def __init_subclass__(cls, **options: Any) -> None:
        """Refuses the mistakes that would otherwise pass without a word."""
        super().__init_subclass__(**options)
        if issubclass(cls, nn.Module):
            raise TypeError(f"{cls.__name__} cannot also be an nn.Module. Hold the module in an attribute.")
        if hasattr(cls, "fit") and not hasattr(cls, "set_demos"):
            raise TypeError(
                f"{cls.__name__}.fit would never be called. To get demonstrations, subclass ImitationModel."
            )
        inherited = next(base.Config for base in cls.__mro__[1:] if issubclass(base, RewardModel))
        if not (isinstance(cls.Config, type) and issubclass(cls.Config, inherited)):
            raise TypeError(f"{cls.__name__}.Config must be a subclass of {inherited.__name__}.")
        _require_settings(cls.Config)

    def adopt(self, name: str, module: Any) -> Any:
        """Move a module to the device, and make it part of `scoring_state`."""
        self.scoring_state[name] = module.to(self.runtime.device)
        return module

    def keep(self, name: str, tensor: Tensor) -> Tensor:
        """Like `adopt`, for a tensor that is fitted rather than trained. Change it in place."""
        self.scoring_state.register_buffer(name, tensor := tensor.to(self.runtime.device))
        return tensor

    def annotator(self, of_run: bool = False) -> Annotator:
        """A function that adds columns to the steps of one set of envs, for scores that depend on an episode's history.

        With `of_run`, it follows the training envs, and keeps its state in `running_state`.
        """
        return lambda steps: {}

    def open(self, services: RunServices) -> None:
        """Called once the run has its folder, and before it is resumed."""

    def is_waiting(self) -> bool:
        """Whether the run is to stand still for now, as for a person's answers."""
        return False

    def observe_round(self, steps: Columns) -> None:
        """`observe`, for the built-in models: the steps as they were collected, [time, env, ...]."""

    def observe(self, steps: Batch) -> None:
        """See each of the agent's training steps once, in time order, with one row a step."""

    def train(self, replay: ReplayView) -> Mapping[str, Any] | None:
        """Once a round: learn from the agent's stored steps. It may return numbers to log, by name."""
        return {}

    def extra_scoring_state(self) -> dict[str, Any]:
        """What a saved reward must hold besides `scoring_state`."""
        return {}

    def load_extra_scoring_state(self, state: Mapping[str, Any]) -> None:
        """The inverse of `extra_scoring_state`."""

    def save_own(self, folder: Path, name: str) -> None:
        """Writes the model's own file, if `saves_own_file`, at the path that the saved reward would otherwise have."""

    @abstractmethod
    def score(self, steps: Batch) -> Tensor:
        """A reward for each row. It must change nothing, and score a step the same alone or in any batch."""

    def score_agents(self, steps: Batch) -> tuple[Tensor, Tensor | None]:
        """`score`, and where it pays a team's agents differently, each one's reward less that."""
        return self.score(steps), None


def as_scores(given: Any, like: Tensor, model: RewardModel, method: str) -> Tensor:
    """What `method` returned, as float32 with the shape and device of the column `like`."""
    if (
        isinstance(given, Tensor)
        and given.shape == like.shape
        and given.dtype == torch.float32
        and given.device == like.device
    ):
        return given
    subject = f"{type(model).__name__}.{method} must return one number for each of its {like.numel()} steps"
    try:
        scores = torch.as_tensor(given.copy() if isinstance(given, np.ndarray) else given).to(
            like.device, torch.float32
        )
    except (TypeError, ValueError, RuntimeError):
        raise RunError(f"{subject}, not {given!r:.60}.") from None
    if scores.shape not in (like.shape, (*like.shape, 1)) and not scores.numel() == like.numel() == 1:
        raise RunError(f"{subject}, not the shape {list(scores.shape)}.")
    return scores.reshape(like.shape)


class Cadence(Fields):
    """Lets a model train once for every so many new steps."""

    def __init__(self, every: int) -> None:
        super().__init__(self, "_waiting")
        self._every, self._waiting = every, 0

    def add(self, steps: Columns) -> None:
        self._waiting += math.prod(steps["first"].shape)

    def take(self) -> int:
        """The steps since the last training, or 0 if it is not yet due."""
        due = self._waiting if self._waiting >= self._every else 0
        self._waiting -= due
        return due
