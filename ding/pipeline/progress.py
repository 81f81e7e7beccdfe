"""What a person sees of a run: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ding.builder.run_config import Budget
from ding.core.types import Clock
from ding.pipeline.meter import Meter
from ding.utils.log import has_terminal, logger

_BAR_SECONDS, _LINE_SECONDS = 0.2, 30.0


class Progress:
    def __init__(self, clock: Clock, is_shown: bool, scores: Callable[[], list[str]], meter: Meter) -> None:
        self._clock, self._is_shown, self._scores, self._meter = clock, is_shown, scores, meter
        self._bar: Any = None
        self._told = 0  # the updates at the latest line
        self._aim_at(Budget())

    @contextmanager
    def toward(self, budget: Budget) -> Iterator[None]:
        """While the block runs, show how much of the budget is left."""
        self._aim_at(budget)
        self._bar = _make_bar() if self._is_shown and has_terminal() else None
        try:
            yield
            if (
                self._is_shown
                and self._bar is None
                and not self._clock.env_step
                and self._told != self._clock.train_iter
            ):
                self.show()  # a short run without an env has had no evaluation to bring a line
        finally:
            if self._bar is not None:
                self.show()
                self._bar.stop()
            self._bar = None
            self._aim_at(Budget())

    def update(self) -> None:
        if self._is_shown and time.monotonic() - self._shown > (_LINE_SECONDS if self._bar is None else _BAR_SECONDS):
            self.show()

    def _aim_at(self, budget: Budget) -> None:
        self._budget = budget
        self._started = self._shown = time.monotonic()
        self._first_step, self._first_share = self._clock.env_step, budget.share_spent(self._clock) or 0.0

    def show(self) -> None:
        self._shown, self._told = time.monotonic(), self._clock.train_iter
        clock, elapsed, done = self._clock, self._shown - self._started, self._budget.share_spent(self._clock)
        facts = [f"{clock.train_iter:,} updates", *self._scores()]
        if clock.env_step or not clock.train_iter:  # an offline run takes no steps
            speed = (clock.env_step - self._first_step) / max(elapsed, 1e-3)
            facts[:1] = f"{clock.env_step:,} steps", facts[0], f"{speed:,.0f} steps/s"
        elif (loss := self._meter.round_metrics().get("learner/total_loss")) is not None:
            facts.insert(1, f"loss {loss:.3g}")
        if done is not None and done > self._first_share:
            facts.append("{}:{:02} left".format(*divmod(round(elapsed * (1 - done) / (done - self._first_share)), 60)))
        if self._bar is None:
            logger.info(" | ".join(facts))
        else:
            (task,), total = self._bar.task_ids, None if done is None else 1
            self._bar.update(task, description=" | ".join(facts), total=total, completed=done, refresh=True)


def _make_bar() -> Any:
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(bar_width=20),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    )
    bar.add_task("", total=None)
    bar.start()
    return bar
