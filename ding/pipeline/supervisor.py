"""Sets up the callbacks that every run has, and resumes, finishes or rescues the run through them."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ding.builder.job import Job
from ding.core.errors import RunError, describe
from ding.distributed import ranks
from ding.pipeline.callback import Metrics
from ding.pipeline.checkpoints import Checkpoints
from ding.pipeline.evaluation import Evaluation, Filming
from ding.pipeline.events import Events
from ding.pipeline.folder import claimed, write_settings
from ding.pipeline.held_out import HeldOut
from ding.pipeline.learning_rates import LearningRates
from ding.pipeline.loggers import make_loggers
from ding.pipeline.logs import Logs
from ding.pipeline.meter import Meter
from ding.pipeline.progress import Progress
from ding.pipeline.results import Results, summarise
from ding.pipeline.saving import Saving
from ding.pipeline.signals import Signals
from ding.pipeline.waiting import Waiting
from ding.utils.log import log_to_file, logger
from ding.utils.runs import ExactFolder
from ding.utils.turns import Turns
from ding.worker.evaluator import Outcome


class Supervisor:
    """All that happens between rounds. Of several learners, only rank 0 writes, logs and shows its progress."""

    def __init__(self, job: Job, events: Events, turns: Turns, resources: ExitStack) -> None:
        self._job, self._events, self._clock = job, events, job.policy.runtime.clock
        self._writes, config = not ranks.place.rank, job.config
        loggers = make_loggers(config.loggers)
        folder = resources.enter_context(claimed(config.exp_name, config.resume)) if self._writes else Path()
        self.folder = job.policy.folder = ExactFolder(ranks.from_first(folder.absolute()))
        if self._writes:
            job.keep_demos(folder)
            turns.add_setting(resources.enter_context(log_to_file(self.folder / "log" / "run.txt")))
        job.open_rewards(self.folder, resources)

        self.signals, self.meter = Signals(), Meter(self._clock)
        self.learning_rates = LearningRates(job.policy.training_state)
        self.evaluation = Evaluation(job, self.meter, events, self.signals)
        self._held_out = HeldOut(job.held_out_errors, config.eval_freq, events) if job.held_out_errors else None
        self.progress = Progress(self._clock, self._writes, self._scores)
        self._files, self._results = Checkpoints(self.folder, job), Results(job, self.folder, self.evaluation)
        self._logs = Logs(job, self.meter, events, self.evaluation)
        self._saving = Saving(job, self._files, events, self.evaluation, self._state)
        events.before = loggers if self._writes else []
        # Saving comes late, so that a checkpoint holds all that the other callbacks did in its round.
        writers = [self.progress, self._saving, self._results, *([Filming(job.film)] if job.film else [])]
        events.after = [self._logs, self.evaluation, *([self._held_out] if self._held_out else [])]
        events.after += writers if self._writes else []
        events.after += [Waiting(job, self.signals)] if job.reward_model.learned else []

        self.stopping = False
        self.result: dict[str, Any] | None = None
        self._executor, self._resumed_from = "eager", 0
        if config.resume:
            self._resume()
        if self._writes:
            self._results.withdraw()
            write_settings(self.folder, ({**job.pair[0], "seed": job.policy.runtime.seed}, job.pair[1]))
        logger.info("Training on %s, in %s. It runs on %s.", job.policy.spec.name, folder, job.policy.runtime.hardware)
        job.policy.runtime.timer.lap("start")

    def start(self) -> None:
        self._events.send("on_start")
        self.agree()

    def before_round(self) -> None:
        self._saving.unsaved = True
        if self.result is not None and self._writes:
            self._results.withdraw()
        self.result = None

    def after_round(self, metrics: Metrics) -> None:
        if ranks.place.size > 1:  # one gradient keeps the weights equal, but running statistics must be copied
            ranks.copy_from_first(self._job.buffers())
        self._events.send("on_round", metrics)
        self.agree()
        self._job.policy.runtime.timer.lap("log")

    def agree(self) -> None:
        """Raise a signal or an error that was held back. Those of any rank, and its wish to stop, hold for all."""
        if ranks.place.size > 1:
            failure = (
                self._events.error and f"A callback of rank {ranks.place.rank} raised {describe(self._events.error)}"
            )
            own = self.signals.received, self.stopping, failure, self.learning_rates.current
            signals, stops, failures, rates = zip(*ranks.from_all(own), strict=True)
            self.signals.received, self.stopping = next(filter(None, signals), None), any(stops)
            self.learning_rates.adopt(rates[0])
            if any(failures) and not failure:
                self._events.error = RunError(next(filter(None, failures)))
        self.signals.raise_any()
        self._events.raise_any()

    def set_learning_rate(self, rate: float, optimizer: str | None) -> None:
        self.learning_rates.set(rate, optimizer)
        self._saving.unsaved = True

    def save(self) -> Path:
        return self._saving.save() if self._writes else self._files.path

    def finish(self) -> None:
        job, self.stopping = self._job, False
        self._logs.end_period()
        with self._files.final_weights():
            final = self.evaluation.final()
        result = summarise(job, self.evaluation, final, self._saving.best, self._latest_executor, self._resumed_from)
        if self._held_out:
            self._held_out.bring_up_to_date(self._clock.train_iter)
            result["held_out"] = self._held_out.errors
        if self._writes:
            if not job.config.save_at_end:
                self._files.save_reward("ckpt_last")
            elif self._saving.unsaved:
                self.save()
            job.export(self.folder)
            self._results.write(result)
        self.result = result
        if self._clock.env_step and not self._clock.train_iter:
            logger.warning("The budget ended before the first update: see policy.random_collect_size.")
        scores = " and ".join(self._scores(final))
        subject = f", for the {job.config.final_policy} policy" if job.evaluate else ""
        logger.info("Finished%s. The results are in %s.", scores and f" with {scores}{subject}", self.folder)
        self.agree()

    def rescue(self, whole: bool) -> None:
        """Save what can be saved of a run that is cut off. A loss that is not finite is the cause to report."""
        self.meter.require_finite()
        with suppress(RunError, OSError):  # the error on its way out matters more
            if self._writes and whole and self._saving.unsaved:
                self.save()
                logger.info(
                    "Saved the run after %d updates. To go on: --resume --exp-name %s",
                    *(self._clock.train_iter, self.folder),
                )
            elif self._writes and self._clock.train_iter != self._saving.saved_at:
                self._files.save_policy("ckpt_failed")
                logger.info("Saved the policy as it was at the failure, in %s.", self.folder)
        self._events.error = None

    def end(self) -> None:
        self._events.send("on_end")
        if self.result is not None and self._job.config.final_policy == "best":
            self._files.load_best_weights()

    def _scores(self, outcome: Outcome | None = None) -> list[str]:
        return self.evaluation.scores(outcome) + (self._held_out.scores() if self._held_out else [])

    @property
    def _latest_executor(self) -> str:
        return self._job.policy.executor if self.meter.window else self._executor

    def _state(self) -> dict[str, Any]:
        self.meter.require_finite()
        return {
            **self.evaluation.state_dict(),
            **self._logs.state_dict(),
            "executor": self._latest_executor,
            "learning_rates": self.learning_rates.state_dict(),
            "callbacks": self._events.state_dict(),
        }

    def _resume(self) -> None:
        """The other ranks go on from a copy of rank 0's replay, on new episodes."""
        if (state := self._files.resume(with_source=self._writes)) is None:
            logger.info("There is no checkpoint to resume in %s, so the run starts from the beginning.", self.folder)
        else:
            self.evaluation.load_state_dict(state)
            self._logs.load_state_dict(state)
            self.learning_rates.load_state_dict(state.get("learning_rates", {}))
            self._events.load_state_dict(state.get("callbacks", {}))
            self._executor, self._resumed_from = state["executor"], self._clock.train_iter
            self._saving.saved_at, self._saving.unsaved = self._resumed_from, False
        ranks.from_all(None)  # rank 0 may not write or prune until every rank has read
