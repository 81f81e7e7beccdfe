"""What the mixer asks of a reward model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from torch import Tensor, nn

from ding.accel.runtime import Runtime
from ding.config.settings import Section, setting
from ding.core.spec import EnvSpec
from ding.core.state import Fields, Stateful
from ding.core.types import Batch, Columns, Sampler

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


@dataclass(frozen=True)
class Needs:
    """What a reward model asks of the policy, and of the models that it is mixed with."""

    text: bool = False  # it scores a language model's completions, not an env's steps
    action_probabilities: bool = False
    second_critic: bool = False  # its scores go to a critic of their own, in the column `intrinsic_reward`
    expert_share: float = 0.0  # of the policy's draws that are its demonstrations. It takes an off-policy learner.
    own_steps_only: bool = False  # it cannot score the expert steps that another model mixes into draws
    recorded_reward: bool = False  # it can score those only if they hold the env's reward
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

    def read_input(self, spec: EnvSpec) -> Any:
        """What `input_files` hold, checked against the env: demonstrations, a saved reward, or None."""
        return None

    def mismatches(self, spec: EnvSpec) -> list[str]:
        """Why this model cannot work with this env. Each reason starts with its key."""
        return []

    def make_model(self, registered: type, context: Context) -> "RewardModel":
        return registered(self, context)


C = TypeVar("C", bound=RewardConfig)


class RewardModel(ABC, Generic[C]):
    """Scores steps when they are drawn, so that no stale reward is ever stored."""

    Config: ClassVar[type[RewardConfig]] = RewardConfig
    portable = True  # whether it can score steps outside its own run
    capturable = True  # whether `score` keeps to tensor ops

    def __init__(self, config: C, context: Context) -> None:
        self.config, self.context, self.runtime = config, context, context.runtime
        self.rng = context.runtime.rng(f"reward_model.{context.name}")
        self.model = nn.ModuleDict()  # all that scoring needs
        self.training_state: dict[str, Stateful] = {}  # and all that training needs besides
        self.running: dict[str, Stateful] = {}  # counters and the like, which only a resumed run needs

    def adopt(self, name: str, module: Any) -> Any:
        """Move a module to the device, and make it part of `model`."""
        self.model[name] = module.to(self.runtime.device)
        return module

    def keep(self, name: str, tensor: Tensor) -> Tensor:
        """The same for a tensor that is fitted rather than trained. Change it in place."""
        self.model.register_buffer(name, tensor := tensor.to(self.runtime.device))
        return tensor

    def annotator(self, of_run: bool = False) -> Annotator:
        """A fresh follower of one set of envs, for scores that depend on an episode's history.

        That of the run's own envs puts its state in `running`.
        """
        return lambda steps: {}

    def observe(self, steps: Columns) -> None:
        """See each training step once, in time order."""

    def train(self, sample: Sampler) -> Batch:
        """Once a round: learn from the agent's steps, and return metrics."""
        return {}

    def save_own(self, folder: Path, name: str) -> None:
        """Write what the run's saved reward cannot hold."""

    @abstractmethod
    def score(self, steps: Batch) -> Tensor:
        """Captured. A reward for each step. It changes nothing, and a step scores the same alone or in any batch."""


class Cadence(Fields):
    """Lets a model train once for every so many new steps."""

    def __init__(self, every: int) -> None:
        super().__init__(self, "_waiting")
        self._every, self._waiting = every, 0

    def add(self, steps: Columns) -> None:
        self._waiting += steps["first"].size

    def take(self) -> int:
        """The steps since the last training, or 0 if it is not yet due."""
        due = self._waiting if self._waiting >= self._every else 0
        self._waiting -= due
        return due
