"""What a run is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ding.accel.runtime import Runtime
from ding.builder.run_config import RunConfig
from ding.config.files import Tree
from ding.core.spec import EnvSpec
from ding.core.state import Parts
from ding.core.types import Batch, Columns
from ding.data.replay.ring import Replay
from ding.reward_model.mixer import Mixer
from ding.worker.sources import Source


class Learner(Protocol):
    """What the loop asks of a policy, be it an agent's or a language model's."""

    runtime: Runtime
    spec: EnvSpec
    model: Any  # a module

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
    source: Source
    replay: Replay
    policy: Learner
    reward_model: Mixer
    evaluate: Callable[[], list[float]]
    stop_value: float
    diagnostics: Diagnostics | None = None
