"""What a person sees of a run: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from typing import Self

from ding.builder.run_config import RunConfig
from ding.core.types import Clock
from ding.utils.log import has_terminal, logger

_UNLIMITED = 10**8
_BAR_SECONDS, _LINE_SECONDS = 0.2, 30.0


class Progress:
    def __init__(self, config: RunConfig, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._started = self._shown = time.monotonic()
        self._first_step, self._first_share = clock.env_step, self._share_done() or 0.0  # of a resumed run
        self._latest_return = float("nan")
        self._bar = None
        if has_terminal():
            from rich import console, progress

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TextColumn("{task.description}", markup=False),
                console=console.Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("", total=None)

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._show()
            self._bar.stop()

    def evaluated(self, mean_return: float) -> None:
        self._latest_return = mean_return
        self._show()

    def tick(self) -> None:
        if time.monotonic() - self._shown > (_LINE_SECONDS if self._bar is None else _BAR_SECONDS):
            self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        clock, elapsed, done = self._clock, self._shown - self._started, self._share_done()
        facts = [
            f"{clock.env_step:,} steps",
            f"{clock.train_iter:,} updates",
            f"{(clock.env_step - self._first_step) / max(elapsed, 1e-3):,.0f} steps/s",
            f"return {self._latest_return:.5g}",
        ]
        if done is not None and done > self._first_share:
            facts.append("{}:{:02} left".format(*divmod(round(elapsed * (1 - done) / (done - self._first_share)), 60)))
        if self._bar is None:
            logger.info(" | ".join(facts))
        else:
            total = None if done is None else 1
            self._bar.update(self._task, description=" | ".join(facts), total=total, completed=done, refresh=True)

    def _share_done(self) -> float | None:
        """None where the run has no budget."""
        budgets = (
            (self._clock.env_step, self._config.max_env_step),
            (self._clock.train_iter, self._config.max_train_iter),
        )
        return max((min(used / max(limit, 1), 1) for used, limit in budgets if limit < _UNLIMITED), default=None)
