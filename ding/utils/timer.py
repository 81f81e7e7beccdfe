"""Where a run's time goes."""

from collections import defaultdict
from time import perf_counter


class Timer:
    """A stopwatch that is read at the end of each phase. On a GPU, queued work counts where it is waited for."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._last = perf_counter()

    def lap(self, phase: str) -> None:
        """Give the time since the last lap to `phase`."""
        now = perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now

    def skip(self) -> None:
        """Give the time since the last lap to no phase, as when the run was waiting for its user."""
        self._last = perf_counter()

    def table(self) -> str:
        total = sum(self.seconds.values())
        ranked = sorted(self.seconds.items(), key=lambda item: -item[1])
        return "\n".join(
            f"{phase:<10}{seconds:9.2f} s{seconds / total:7.1%}" for phase, seconds in [*ranked, ("total", total)]
        )
