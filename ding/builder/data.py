"""What the builder asks of each kind of data that a policy can learn from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from ding.accel.runtime import Runtime
from ding.builder.experiment import Experiment
from ding.builder.job import Diagnostics, Evaluator
from ding.builder.run_config import RunConfig
from ding.core.errors import Problems
from ding.core.fingerprints import Fingerprints
from ding.data.replay.ring import Replay
from ding.reward_model.mixer import Mixer
from ding.worker.sources import Source


class Data(ABC):
    """Making one reads what the run will learn from, and adds to `problems` all that does not fit the config."""

    def __init__(self, experiment: Experiment, problems: Problems) -> None:
        self.experiment = experiment

    @abstractmethod
    def fingerprints(self) -> Fingerprints:
        """Of the files whose content a resumed run, or another seed of the same run, must share."""

    @abstractmethod
    def make_policy(self, runtime: Runtime) -> Any: ...

    @abstractmethod
    def make_mixer(self, policy: Any) -> Mixer: ...

    @abstractmethod
    def make_replay(self, policy: Any, mixer: Mixer) -> Replay: ...

    @abstractmethod
    def set_first_weights(self, policy: Any, mixer: Mixer, resuming: bool) -> None:
        """Start the policy from a checkpoint or a clone, if the config asks for that and the run is a new one."""

    @abstractmethod
    def source(self, policy: Any) -> AbstractContextManager[Source]: ...

    @abstractmethod
    def evaluation(
        self, policy: Any, mixer: Mixer
    ) -> AbstractContextManager[tuple[Evaluator | None, Diagnostics | None]]: ...

    @abstractmethod
    def evaluate_once(self, policy: Any, mixer: Mixer, video_folder: Path | None) -> list[float]:
        """The returns of one evaluation, outside any run."""

    def filming(self, policy: Any) -> Callable[[Path], None] | None:
        """What writes videos of evaluation episodes into a folder, if the config asks for them."""
        return None

    def held_out_errors(self, policy: Any, mixer: Mixer) -> Callable[[], dict[str, float]] | None:
        """What measures the policy on recorded steps that it is not trained on, if there are any."""
        return None

    def open_rewards(self, mixer: Mixer, folder: Path, resources: ExitStack) -> None:  # noqa: B027
        """Give the reward models their `Surroundings`, once the run has its folder."""

    def levels(self) -> dict[str, float | None]:
        """The returns that reports normalise by. They are known once `evaluation` has been entered."""
        return {}

    def run_config(self) -> RunConfig:
        """The experiment's, with any limit that the data sets to its budget."""
        return self.experiment.run

    def export(self, policy: Any, folder: Path) -> None:  # noqa: B027
        """Write what a finished run leaves beside its checkpoints."""
