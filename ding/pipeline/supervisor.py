"""All that happens between rounds, as plain calls in the order in which they happen."""

import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ding.builder.inputs import with_demos_in
from ding.builder.job import Job
from ding.core.errors import RunError, describe
from ding.distributed import ranks
from ding.pipeline import results
from ding.pipeline.callback import Metrics
from ding.pipeline.checkpoints import Checkpoints
from ding.pipeline.evaluation import Evaluations
from ding.pipeline.events import Events
from ding.pipeline.learning_rates import LearningRates
from ding.pipeline.loggers import make_loggers
from ding.pipeline.meter import Meter
from ding.pipeline.progress import Progress
from ding.pipeline.ranking import may_be_luck, replaces
from ding.pipeline.signals import Signals
from ding.utils.log import log_to_file, logger
from ding.utils.process_lock import ProcessLock
from ding.utils.run_folder import RunFolder
from ding.utils.seeding import keeping_global_states
from ding.worker.evaluator import Outcome


class Supervisor:
    """Gives a job its folder, and watches over it. Of several learners, only rank 0 writes and logs."""

    def __init__(self, job: Job, events: Events, lock: ProcessLock, resources: ExitStack) -> None:
        config, runtime, self._writes = job.config, job.policy.runtime, not ranks.place.rank
        loggers = make_loggers(config.loggers)
        path = (
            resources.enter_context(RunFolder.claimed(config.exp_name, config.resume)).path if self._writes else Path()
        )
        self.folder = RunFolder(ranks.from_first(path.absolute()))
        job.policy.folder = self.folder.exact
        if self._writes:
            job, events.loggers = replace(job, experiment=with_demos_in(path, job.experiment)), loggers
            lock.add_setting(resources.enter_context(log_to_file(self.folder.log_file)))
        job.reward_model.open(job.services(self.folder, resources))

        self.job, self._events, self._clock, self._timer = job, events, runtime.clock, runtime.timer
        self.signals, self.meter, self.stopping = Signals(), Meter(self._clock), False
        self.learning_rates = LearningRates(job.policy.training_state)
        self.evaluations = Evaluations(job, self.meter, self.signals)
        self.progress = Progress(self._clock, self._writes, self.evaluations.scores, self.meter)
        self.result: dict[str, Any] | None = None
        self._checkpoints = Checkpoints(self.folder, job)
        self._best = self._checkpoints.best_evaluation() if config.resume else {}
        self._next_log, self._executor, self._resumed_from, self._unsaved = config.log_freq, "eager", 0, True
        if config.resume:
            self._resume()
        if self._writes:
            results.withdraw(self.folder)
            results.write_settings(self.folder, job)
        subject = "without an env" if job.policy.spec.name == "none" else f"on {job.policy.spec.name}"
        logger.info("Training %s, in %s. It runs on %s.", subject, path, runtime.hardware)
        self._timer.lap("start")

    def start(self) -> None:
        self._events.send("on_start")
        if self.evaluations.is_due:
            self._announce(self.evaluations.scheduled())
        if self._checkpoints.saved_at is None:
            self.save()
        self.agree()

    def before_round(self) -> None:
        if self.result is not None and self._writes:
            results.withdraw(self.folder)
        self.result, self._unsaved = None, True

    def after_round(self, metrics: Metrics) -> None:
        """Saving comes late, so that a checkpoint holds all else that was done in its round."""
        if ranks.place.size > 1:  # one gradient keeps the weights equal, but running statistics must be copied
            ranks.copy_from_first(self.job.buffers())
        self._events.send("on_round", metrics)
        if self._clock.train_iter >= self._next_log:
            self._log_period()
        self.evaluations.note_training_episodes()
        if self.evaluations.is_due:
            self._announce(self.evaluations.scheduled())
        if self.evaluations.held_out_is_due:
            self._log_held_out()
        self.progress.update()
        if self._writes and self._checkpoints.is_due:
            self.save()
        self._wait_for_teacher()
        self.agree()
        self._timer.lap("log")

    def finish(self) -> None:
        """Measure the policy on fresh episodes, save the run, and write its result."""
        job, self.stopping = self.job, False
        self._log_period()
        with self._checkpoints.final_weights():
            final = self.evaluations.final()
        self._log_held_out()
        result = results.summarise(job, self.evaluations, final, self._best)
        result |= {"executor": self._latest_executor, "resumed_from": self._resumed_from}
        result |= self._events.conclusions(job, result)
        if self._writes:
            if not job.config.save_at_end:
                self._checkpoints.save_reward("last")
            elif self._unsaved:
                self.save()
            if job.feed.export:
                job.feed.export(self.folder)
            results.write_history(self.folder, job, self.evaluations)
            results.write_result(self.folder, result)
        self.result = result
        if self._clock.env_step and not self._clock.train_iter:
            logger.warning("The budget ended before the first update: see policy.random_collect_size.")
        scores = ", ".join(self.evaluations.scores(final))
        subject = f", for the {job.config.final_policy} policy" if job.feed.judge.evaluate else ""
        logger.info("Finished%s. The results are in %s.", scores and f" with {scores}{subject}", self.folder.path)
        self.agree()

    def rescue(self, whole: bool) -> None:
        """Save what can be saved of a run that is cut off. A loss that is not finite is the cause to report."""
        self.meter.require_finite()
        updates, path = self._clock.train_iter, self.folder.path
        with suppress(RunError, OSError):  # the error on its way out matters more
            if self._writes and whole:
                if self._unsaved:
                    self.save()
                logger.info("Saved the run after %d updates. To go on: --resume --exp-name %s", updates, path)
            elif self._writes and updates != self._checkpoints.saved_at:
                self._checkpoints.save_failed()
                logger.info("Saved the policy as it was at the failure, in %s.", path)
        self._events.error = None

    def end(self) -> None:
        self._events.send("on_end")
        if self.result is not None and self.job.config.final_policy == "best":
            self._checkpoints.load_best_weights()

    # What the trainer may ask for at any time between rounds.

    def evaluate(self) -> Metrics:
        """In this process alone. Empty if the run has neither evaluator envs nor a finished episode."""
        return self._announce(self.evaluations.play())

    def evaluate_unless_current(self) -> None:
        if not ranks.from_first(self.evaluations.is_current):
            self._announce(self.evaluations.play_on_first_rank())

    def save(self) -> Path:
        if not self._writes:
            return self.folder.checkpoint(self._clock.train_iter)
        self.meter.require_finite()
        self._timer.lap("log")
        state = {"next_log": self._next_log, "executor": self._latest_executor, "callbacks": self._events.state_dict()}
        state |= {"learning_rates": self.learning_rates.state_dict(), **self.evaluations.state_dict()}
        path, self._unsaved = self._checkpoints.save(state), False
        self._timer.lap("save")
        self._events.send("on_checkpoint", path)
        return path

    def set_learning_rate(self, rate: float, optimizer: str | None) -> None:
        self.learning_rates.set(rate, optimizer)
        self._unsaved = True

    def agree(self) -> None:
        """Raise a signal or an error that was held back. Those of any rank, and its wish to stop, hold for all."""
        if ranks.place.size > 1:
            error = self._events.error
            failure = error and f"A callback of rank {ranks.place.rank} raised {describe(error)}"
            own = self.signals.received, self.stopping, failure, self.learning_rates.current
            signals, stops, failures, rates = zip(*ranks.from_all(own), strict=True)
            self.signals.received, self.stopping = next(filter(None, signals), None), any(stops)
            self.learning_rates.adopt(rates[0])
            if any(failures) and not failure:
                self._events.error = RunError(next(filter(None, failures)))
        self.signals.raise_any()
        self._events.raise_any()

    # The steps.

    def _announce(self, outcome: Outcome) -> Metrics:
        """What follows from an evaluation."""
        if not outcome.returns:
            return {}
        metrics, scalars = self.evaluations.record(outcome)
        self._events.send("on_evaluation", metrics)
        self._events.send("on_log", scalars)
        if self._writes:
            self._unsaved = True
            self.progress.show()
            contest = metrics, self._best, self.evaluations.metric
            wins = replaces(*contest) and not may_be_luck(*contest, len(outcome.returns), self.job.config.start_margin)
            if wins or self._best.get("train_iter", 0) < self.job.config.best_from:
                self._best = {
                    key: metrics[key] for key in ("env_step", "train_iter", "return", *self.evaluations.measures)
                }
                self._events.send("on_checkpoint", self._checkpoints.save_best(self._best))
            results.write_history(self.folder, self.job, self.evaluations)
            if (film := self.job.feed.judge.film) and not (
                videos := self.folder.videos(self._clock.train_iter)
            ).exists():
                with keeping_global_states():
                    film(videos)
        self._timer.lap("save")
        return metrics

    def _log_period(self) -> None:
        self._next_log = self._clock.train_iter + self.job.config.log_freq
        if scalars := self.meter.end_period():
            self._events.send("on_log", scalars)

    def _log_held_out(self) -> None:
        if errors := self.evaluations.measure_held_out():
            self._events.send("on_log", {f"held_out/{name}": value for name, value in errors.items()})

    def _wait_for_teacher(self) -> None:
        """A reward model may hold the run until a person has answered. That time is not counted."""
        while self.job.reward_model.is_waiting() and self.signals.received is None:
            self._timer.lap("log")
            time.sleep(0.1)
            self._timer.skip()

    @property
    def _latest_executor(self) -> str:
        return self.job.policy.executor if self.meter.window else self._executor

    def _resume(self) -> None:
        """The other ranks go on from a copy of rank 0's replay, on new episodes."""
        if (state := self._checkpoints.resume(with_source=self._writes)) is None:
            logger.info("There is no checkpoint to resume in %s, so the run starts anew.", self.folder.path)
        else:
            self.evaluations.load_state_dict(state)
            self.learning_rates.load_state_dict(state["learning_rates"])
            self._events.load_state_dict(state["callbacks"])
            self._next_log, self._executor = state["next_log"], state["executor"]
            self._resumed_from, self._unsaved = self._clock.train_iter, False
        ranks.from_all(None)  # rank 0 may not write or prune until every rank has read
