"""Between rounds: evaluate, log, save, and decide whether to go on."""

import copy
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

import numpy as np

from ding.pipeline.config import RunConfig
from ding.pipeline.folder import RunFolder
from ding.pipeline.progress import Progress
from ding.pipeline.records import Records
from ding.policy.base import Policy
from ding.utils.errors import RunError
from ding.utils.log import log_to_file, logger
from ding.utils.types import Batch, Clock
from ding.worker.sources import Source


class Monitor:
    """Use as a context manager around the loop: leaving it writes the last checkpoint and the result."""

    def __init__(
        self,
        config: RunConfig,
        folder: RunFolder,
        policy: Policy,
        source: Source,
        evaluate: Callable[[], list[float]],
        stop_value: float,
        diagnose: Callable[[Batch], dict[str, float]] | None,
    ) -> None:
        self._config, self._folder, self._policy, self._source = config, folder, policy, source
        self._evaluate, self._stop_value, self._diagnose = evaluate, stop_value, diagnose
        self._window: Batch = {}
        self._clock, self._lap = policy.runtime.clock, policy.runtime.timer.lap
        self._metrics: dict[str, Batch] = {}  # the latest of each group, left on the device until they are logged
        self._returns: list[float] = []
        self._best, self.solved = -math.inf, False
        self._evaluated_at: Clock | None = None
        self._next_evaluation, self._next_log, self._next_save = 0, config.log_freq, 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(log_to_file(self._folder.path / "log" / "run.txt"))
            self._records = stack.enter_context(Records(self._folder.path / "log", self._clock))
            self._progress = stack.enter_context(Progress(self._config, self._clock))
            self._resources = stack.pop_all()
        logger.info("Training on %s, in %s.", self._policy.task.name, self._folder.path)
        self._lap("start")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self._resources:
            if error_type is None:
                self._finish()
            elif self._clock.train_iter > 0:
                with suppress(RunError, OSError):  # the error on its way out matters more
                    self._save()
                    logger.info("Saved the policy after %d updates, in %s.", self._clock.train_iter, self._folder.path)

    def record(self, group: str, metrics: Batch) -> None:
        if metrics:
            self._metrics[group] = metrics

    def record_rewards(self, window: Batch) -> None:
        learned = {} if window["reward"] is window["env_reward"] else {"learned": window["reward"]}
        intrinsic = {"intrinsic": window["intrinsic_reward"]} if "intrinsic_reward" in window else {}
        self.record("reward", {"env": window["env_reward"], **learned, **intrinsic})
        self._window = window

    def should_continue(self) -> bool:
        config, clock = self._config, self._clock
        if clock.train_iter >= self._next_log:
            self._log()
        if clock.train_iter >= self._next_evaluation:
            self._run_evaluation()
        if clock.train_iter >= self._next_save:
            self._save()
        self._progress.tick()
        self._lap("log")
        return not self.solved and clock.env_step < config.max_env_step and clock.train_iter < config.max_train_iter

    def _log(self) -> None:
        self._next_log = self._clock.train_iter + self._config.log_freq
        for group, metrics in self._metrics.items():
            means = {name: values.mean().item() for name, values in metrics.items()}
            for name, mean in means.items():
                if not math.isfinite(mean):
                    raise RunError(f"{group}/{name} is {mean} after {self._clock.train_iter} updates.")
            self._records.write(group, {f"{name}_avg": v for name, v in means.items()} if group == "learner" else means)
        self._metrics.clear()
        if episodes := self._source.finished:
            scalars = _spread([episode.env_return for episode in episodes]) | {"episode_count": len(episodes)}
            scalars["episode_length"] = sum(episode.length for episode in episodes) / len(episodes)
            for name, values in self._source.reports.items():
                with suppress(TypeError, ValueError):  # an env may report text
                    scalars[name] = float(np.mean(values))
            self._records.write("collector", scalars)
            episodes.clear()
            self._source.reports.clear()

    def _run_evaluation(self) -> None:
        """Always on the env's reward, whatever the policy trains on."""
        clock = self._clock
        self._lap("log")
        self._next_evaluation, self._evaluated_at = clock.train_iter + self._config.eval_freq, copy.copy(clock)
        self._returns = self._evaluate()
        mean = float(np.mean(self._returns))
        self._records.write("evaluator", _spread(self._returns))
        self._records.write("buffer", {"pushed_in": clock.env_step})
        self._progress.evaluated(mean)
        if self._diagnose is not None and self._window:
            self._records.write("reward_model", self._diagnose(self._window))
        self.solved = mean >= self._stop_value and clock.train_iter > 0
        if mean >= self._best:
            self._best = mean
            self._folder.save("ckpt_best")
        self._lap("evaluate")

    def _save(self) -> None:
        self._next_save = self._clock.train_iter + self._config.save_freq
        self._folder.save(f"iteration_{self._clock.train_iter}")

    def _finish(self) -> None:
        self._log()
        if self._config.save_at_end:
            self._save()
        else:
            self._folder.save_reward("ckpt_last")
        if self._clock.env_step and not self._clock.train_iter:
            logger.warning("The budget ended before the first update: see policy.random_collect_size.")
        if self._evaluated_at != self._clock:
            self._run_evaluation()
        mean = float(np.mean(self._returns))
        self._folder.write_result(
            {
                "stop": self.solved,
                "env_step": self._clock.env_step,
                "train_iter": self._clock.train_iter,
                "eval_value": mean,
                "eval_value_raw": self._returns,
                "finish_time": time.ctime(),
                "executor": self._policy.executor,
            }
        )
        logger.info("Finished with a mean return of %.1f. The results are in %s.", mean, self._folder.path)


def _spread(returns: list[float]) -> dict[str, float]:
    values = np.array(returns)
    return {f"reward_{name}": float(getattr(values, name)()) for name in ("mean", "std", "min", "max")}
