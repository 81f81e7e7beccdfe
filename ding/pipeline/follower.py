"""The monitor of a learner other than rank 0. It writes nothing, and goes on for as long as rank 0 does."""

from typing import Any, Self

from ding.core.types import Batch
from ding.distributed import ranks
from ding.pipeline.checkpoints import Checkpoints
from ding.pipeline.job import Job
from ding.pipeline.signals import Signals


def keep_in_step(job: Job, signals: Signals) -> None:
    """One gradient keeps the weights equal. Statistics are rank 0's, and a signal to any rank stops them all."""
    if ranks.place.size > 1:
        modules = [job.policy.model]
        modules += [part for part in getattr(job.policy, "training_state", {}).values() if hasattr(part, "buffers")]
        ranks.copy_from_first(buffer for module in modules for buffer in module.buffers())
        ranks.copy_from_first(job.reward_model.shared_tensors())
        signals.received = ranks.largest(signals.received or 0) or None
    signals.raise_any()


class Follower:
    def __init__(self, job: Job) -> None:
        self._job, self.solved = job, False

    def __enter__(self) -> Self:
        self.folder, resumed = ranks.from_first((self._job.config.exp_name, False))
        if resumed:
            Checkpoints(self.folder, self._job).resume(with_source=False)
        self._signals = Signals().__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._signals.__exit__(*failure)

    def record(self, group: str, metrics: Batch) -> None:
        """Only rank 0's are logged."""

    def record_rewards(self, window: Batch) -> None:
        """The same."""

    def should_continue(self) -> bool:
        keep_in_step(self._job, self._signals)
        self._job.source.finished.clear()
        self._job.source.reports.clear()
        goes_on, self.solved = ranks.from_first((False, False))
        return goes_on
