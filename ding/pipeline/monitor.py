"""Between rounds: evaluate, log, save, and decide whether to go on."""

import math
import time
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, Self

import numpy as np

from ding.core.errors import RunError, describe
from ding.core.state import Fields
from ding.core.types import Batch
from ding.distributed import ranks
from ding.pipeline.checkpoints import Checkpoints
from ding.pipeline.folder import claimed, write_json, write_result, write_settings
from ding.pipeline.follower import keep_in_step
from ding.pipeline.job import Job
from ding.pipeline.progress import Progress
from ding.pipeline.records import Records, spread
from ding.pipeline.signals import Signals
from ding.utils.log import log_to_file, logger

_SAVE_UPDATES, _SAVE_SHARE = 10_000, 0.01
_REWARD_TAGS = {"env": "env_reward", "learned": "reward", "intrinsic": "intrinsic_reward"}


class Monitor:
    """Use as a context manager around the loop. Entering it resumes the run, and leaving it saves the run."""

    def __init__(self, job: Job) -> None:
        self._job, self._config, self._runtime = job, job.config, job.policy.runtime
        self._clock, self._lap = self._runtime.clock, self._runtime.timer.lap
        self._window: Batch = {}
        self._evaluations: list[dict[str, Any]] = []
        self._returns: list[float] = []  # of the latest evaluation
        self._next_evaluation, self._next_log, self._executor = 0, job.config.log_freq, "eager"
        self._summary: dict[str, object] = {}  # of its diagnostics
        self._state = Fields(self, "_evaluations", "_returns", "_summary", "_next_evaluation", "_next_log", "_executor")
        self._best, self._resumed_from, self.solved = -math.inf, 0, False
        self._saved_at: int | None = None  # in updates
        self._save_ended, self._save_took = time.monotonic(), 0.0
        self._unsaved, self._between_rounds = True, True

    def __enter__(self) -> Self:
        job, config = self._job, self._config
        with ExitStack() as stack:
            self.folder = stack.enter_context(claimed(config.exp_name, config.resume))
            stack.enter_context(log_to_file(self.folder / "log" / "run.txt"))
            self._checkpoints = Checkpoints(self.folder, job)
            if config.resume:
                self._resume()
            ranks.from_first((self.folder.absolute(), self._saved_at is not None))
            write_settings(self.folder, job.pair)
            self._signals = stack.enter_context(Signals())
            self._records = stack.enter_context(Records(self.folder / "log", self._clock))
            self._progress = stack.enter_context(Progress(config, self._clock))
            self._resources = stack.pop_all()
        logger.info("Training on %s, in %s.", job.policy.spec.name, self.folder)
        self._lap("start")
        return self

    def __exit__(self, *failure: Any) -> None:
        try:
            if failure[0] is None:
                self._finish()
            else:
                self._rescue()
        except OSError as error:
            raise RunError(f"The results cannot be written in {self.folder} ({describe(error)}).") from error
        finally:
            self._resources.__exit__(*failure)

    def record(self, group: str, metrics: Batch) -> None:
        self._records.hold(group, metrics)

    def record_rewards(self, window: Batch) -> None:
        rewards = {tag: window[name] for tag, name in _REWARD_TAGS.items() if name in window}
        if rewards["learned"] is rewards.get("env"):
            del rewards["learned"]
        self.record("reward", rewards)
        self._window, self._executor = window, self._job.policy.executor

    def should_continue(self) -> bool:
        self._between_rounds = True
        keep_in_step(self._job, self._signals)
        goes_on, _ = ranks.from_first((self._do_what_is_due(), self.solved))
        self._between_rounds = not goes_on
        self._unsaved |= goes_on
        return goes_on

    def _do_what_is_due(self) -> bool:
        config, clock = self._config, self._clock
        if clock.train_iter >= self._next_log:
            self._log()
        if clock.train_iter >= self._next_evaluation:
            self._evaluate()
            self._next_evaluation = clock.train_iter + config.eval_freq
        if self.solved or clock.env_step >= config.max_env_step or clock.train_iter >= config.max_train_iter:
            last = self._evaluations[-1]
            if (last["env_step"], last["train_iter"]) != (clock.env_step, clock.train_iter):
                self._evaluate()
            return False
        if self._save_is_due():
            self._save()
        self._progress.tick()
        self._lap("log")
        return True

    def _resume(self) -> None:
        self._best = self._checkpoints.best_value()
        if (state := self._checkpoints.resume()) is not None:
            self._state.load_state_dict(state)
            self._resumed_from = self._saved_at = self._clock.train_iter
            self._unsaved = False
            self._judge()
        for name in ("result.json", "result.pkl"):  # they would say that the run has ended
            (self.folder / name).unlink(missing_ok=True)

    def _log(self) -> None:
        self._next_log = self._clock.train_iter + self._config.log_freq
        self._records.write_held()
        self._records.write_episodes(self._job.source)

    def _evaluate(self) -> None:
        """Always on the env's reward, whatever the policy trains on."""
        job, clock = self._job, self._clock
        self._records.require_finite()
        self._lap("log")
        with self._signals.promptly() if ranks.place.size == 1 else nullcontext():  # other ranks wait for an answer
            self._returns = job.evaluate()
        mean, self._unsaved = float(np.mean(self._returns)), True
        diagnosis = job.diagnostics(self._window) if job.diagnostics else {}
        self._summary = job.diagnostics.summary() if job.diagnostics else {}
        seconds = sum(self._runtime.timer.seconds.values())
        self._evaluations.append({**vars(clock), "seconds": seconds, "return": mean, **diagnosis})
        self._records.write("evaluator", spread(self._returns))
        self._records.write("buffer", {"pushed_in": clock.env_step})
        self._records.write("reward_model", diagnosis)
        self._progress.evaluated(mean)
        self._judge()
        self._lap("evaluate")
        if mean >= self._best:
            self._checkpoints.save_policy("ckpt_best", eval_value=mean)
            self._best = mean
        self._write_history()
        self._lap("save")

    def _judge(self) -> None:
        last = self._evaluations[-1] if self._evaluations else {"train_iter": 0}
        self.solved = last["train_iter"] > 0 and last["return"] >= self._job.stop_value

    def _save_is_due(self) -> bool:
        config, waited = self._config, time.monotonic() - self._save_ended
        if self._saved_at is None or waited >= config.save_seconds:
            return True
        if config.save_freq is not None:
            return self._clock.train_iter >= self._saved_at + config.save_freq
        return self._clock.train_iter >= self._saved_at + _SAVE_UPDATES and self._save_took <= _SAVE_SHARE * waited

    def _save(self) -> None:
        self._records.require_finite()
        if self._unsaved:
            self._lap("log")
            started = time.monotonic()
            self._checkpoints.save(self._state.state_dict())
            self._saved_at, self._save_ended, self._unsaved = self._clock.train_iter, time.monotonic(), False
            self._save_took = self._save_ended - started
            self._lap("save")

    def _rescue(self) -> None:
        """Save what can be saved of a run that is cut off. A loss that is not finite is the cause to report."""
        self._records.require_finite()
        with suppress(RunError, OSError):  # the error on its way out matters more
            if self._between_rounds or self._job.source.waiting:
                self._save()
                logger.info(
                    "Saved the run after %d updates. To go on: --resume --exp-name %s", self._saved_at, self.folder
                )
            elif self._clock.train_iter != self._saved_at:
                self._checkpoints.save_policy("ckpt_failed")
                logger.info("Saved the policy as it was at the failure, in %s.", self.folder)

    def _write_history(self) -> None:
        runtime = self._runtime
        run = {"seed": runtime.seed, "main_config": self._job.pair[0], "create_config": self._job.pair[1]}
        measured = {"evaluations": self._evaluations, "seconds": runtime.timer.seconds}
        write_json(self.folder / "history.json", run | measured | self._summary)

    def _finish(self) -> None:
        clock = self._clock
        self._log()
        if self._config.save_at_end:
            self._save()
        else:
            self._checkpoints.save_reward("ckpt_last")
        if clock.env_step and not clock.train_iter:
            logger.warning("The budget ended before the first update: see policy.random_collect_size.")
        mean = float(np.mean(self._returns))
        result = {
            "stop": self.solved,
            **vars(clock),
            "eval_value": mean,
            "eval_value_raw": self._returns,
            "finish_time": time.ctime(),
            "executor": self._executor,
            "resumed_from": self._resumed_from,
        }
        self._write_history()
        write_result(self.folder, result)
        logger.info("Finished with a mean return of %.5g. The results are in %s.", mean, self.folder)
