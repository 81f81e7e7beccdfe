"""What a run is made of."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from ding.accel.runtime import Runtime
from ding.builder.run_config import RunConfig
from ding.config.files import Tree
from ding.core.fingerprints import Fingerprints
from ding.core.spec import EnvSpec
from ding.core.state import Parts, Stateful
from ding.core.types import Batch, Columns, DataKind
from ding.data.replay.ring import Replay
from ding.reward_model.mixer import Mixer
from ding.worker.evaluator import Outcome
from ding.worker.sources import Source


class Evaluator(Protocol):
    def __call__(self, final: bool = False) -> Outcome:
        """Plays the same episodes each time. The `final` ones are others, which have chosen nothing."""


class Learner(Protocol):
    """What the loop asks of a policy, be it an agent's or a language model's."""

    runtime: Runtime
    spec: EnvSpec
    model: Any  # a module
    folder: Path | None

    @property
    def data(self) -> DataKind: ...

    @property
    def training_state(self) -> Mapping[str, Stateful]: ...

    @property
    def executor(self) -> str: ...

    def observe(self, steps: Columns) -> None: ...

    def learn(self, window: Batch) -> Batch: ...

    def parts(self, training: bool) -> Parts: ...


class Diagnostics(Protocol):
    def __call__(self, window: Batch) -> dict[str, float]:
        """Scalars to log after an evaluation. `window` is the latest that was trained on, or empty."""

    def summary(self) -> dict[str, object]:
        """Plain values, for `history.json`."""


@dataclass(frozen=True, kw_only=True)
class Job:
    config: RunConfig
    pair: tuple[Tree, Tree]  # every setting, in plain values
    keep_demos: Callable[[Path], None]  # saves those that were given in memory in a folder, and names them in `pair`
    inputs: Fingerprints  # of the files that it learns from
    source: Source
    replay: Replay
    policy: Learner
    reward_model: Mixer
    evaluate: Evaluator | None  # None in a run without evaluator envs
    held_out_errors: Callable[[], dict[str, float]] | None
    film: Callable[[Path], None] | None  # writes videos of evaluation episodes into a folder
    open_rewards: Callable[[Path, ExitStack], None]  # gives the reward models their folder
    eval_metric: str | None
    stop_value: float
    levels: dict[str, float | None]  # the returns of the expert and of random play, and the latter's distance
    diagnostics: Diagnostics | None
    export: Callable[[Path], None]  # writes, in the run's folder, what a finished run leaves beside its checkpoints

    def buffers(self) -> Iterator[Tensor]:
        """The running statistics of the policy and of the reward models, which no gradient changes."""
        for part in (self.policy.model, *self.policy.training_state.values()):
            yield from part.buffers() if isinstance(part, nn.Module) else ()
        yield from self.reward_model.shared_tensors()
