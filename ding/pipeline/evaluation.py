"""Evaluates the policy at the start and every so many updates, and judges whether it has reached `stop_value`."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ding.builder.job import Job
from ding.core.errors import InputError
from ding.core.state import Fields
from ding.distributed import ranks
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.events import Events
from ding.pipeline.meter import Meter
from ding.pipeline.ranking import Ranking
from ding.pipeline.signals import Signals
from ding.utils.log import logger
from ding.utils.seeding import keeping_global_states
from ding.worker.evaluator import Outcome


class Evaluation(Callback):
    """An evaluation's return is the env's, whatever the policy trains on. It leaves the training as it was.

    In a run without evaluator envs, the latest training episodes stand in for those of an evaluation.
    """

    TRAINING_EPISODES = 10

    def __init__(self, job: Job, meter: Meter, events: Events, signals: Signals) -> None:
        self._job, self._meter, self._events, self._signals = job, meter, events, signals
        self._clock, self._timer = job.policy.runtime.clock, job.policy.runtime.timer
        self.ranking = Ranking(job.eval_metric, job.stop_value)
        self._told_metric = "return"
        self.evaluations: list[Metrics] = []
        self.returns: list[float] = []  # of the latest evaluation's episodes
        self.measures: Metrics = {}  # and what else it measured
        self.summary: dict[str, object] = {}  # of its diagnostics
        self._next_evaluation = 0
        self._scheduled: Metrics = {}  # the latest evaluation that was not asked for by hand, or by the end of a call
        self._training_returns: list[float] = []
        names = "evaluations", "returns", "measures", "summary", "_next_evaluation", "_scheduled", "_training_returns"
        self._state = Fields(self, *names)

    @property
    def solved(self) -> bool:
        """Only scheduled evaluations end a run, so that it ends at the same place however it is cut into calls."""
        return self.ranking.reaches_stop_value(self._scheduled, self.evaluations)

    @property
    def metric(self) -> str:
        """The one that chooses `ckpt_best`."""
        return self.ranking.in_use(self.evaluations)

    def scores(self, outcome: Outcome | None = None) -> list[str]:
        """The latest evaluation, or another outcome, in words. The return of an env that pays nothing is left out."""
        returns, measures = outcome or (self.returns, self.measures)
        if not returns:
            return []
        paid = not measures or any(returns) or any(row["return"] for row in self.evaluations)
        returned = [f"return {np.mean(returns):.5g}"] if paid else []
        return returned + [f"{name} {value:.3g}" for name, value in measures.items()]

    def on_start(self, trainer: Any) -> None:
        self._evaluate_if_due()

    def on_round(self, trainer: Any, metrics: Metrics) -> None:
        if self._job.evaluate is None and self._meter.episodes:
            self._training_returns += [episode.env_return for episode in self._meter.episodes]
            del self._training_returns[: -self.TRAINING_EPISODES]
        self._evaluate_if_due()

    def _evaluate_if_due(self) -> None:
        if self._clock.train_iter >= self._next_evaluation and (outcome := self._play_on_first_rank()).returns:
            self._next_evaluation = self._clock.train_iter + self._job.config.eval_freq
            self._scheduled = {**vars(self._clock), "return": float(np.mean(outcome.returns)), **outcome.measures}
            self._announce(outcome)

    def bring_up_to_date(self) -> None:
        """Evaluate, unless the latest evaluation was made where the run now stands."""
        latest = self.evaluations[-1] if self.evaluations else {}
        is_current = all(latest.get(name) == count for name, count in vars(self._clock).items())
        if not ranks.from_first(is_current) and (outcome := self._play_on_first_rank()).returns:
            self._announce(outcome)

    def evaluate(self) -> Metrics:
        """In this process alone. Empty if the run has neither evaluator envs nor a finished episode."""
        outcome = self._play()
        return self._announce(outcome) if outcome.returns else {}

    def final(self) -> Outcome:
        """On episodes that have chosen no checkpoint and stopped no run, where there can be such."""
        if self._job.evaluate is None or self._job.policy.data == "prompts":
            return Outcome(self.returns, self.measures)
        returns, measures = self._play_on_first_rank(final=True)
        self._timer.lap("evaluate")
        if "success_rate" in self.measures:  # an env may give that key only when it is true
            measures = {"success_rate": 0.0} | measures
        return Outcome(returns, measures)

    def _play_on_first_rank(self, final: bool = False) -> Outcome:
        return ranks.from_first(Outcome([]) if ranks.place.rank else self._play(final))

    def _play(self, final: bool = False) -> Outcome:
        if self._job.evaluate is None:
            return Outcome(self._training_returns.copy())
        self._meter.require_finite()
        self._timer.lap("log")
        # Among several ranks it cannot be given up, since the others wait for its result.
        with keeping_global_states(), self._signals.promptly() if ranks.place.size == 1 else nullcontext():
            return self._job.evaluate(final)

    def _announce(self, outcome: Outcome) -> Metrics:
        returns, measures = outcome.returns, self._with_metric(outcome.measures)
        diagnostics, self.returns = self._job.diagnostics, returns
        with keeping_global_states():
            diagnosis = diagnostics(self._meter.window) if diagnostics else {}
        self.summary = diagnostics.summary() if diagnostics else {}
        seconds = sum(self._timer.seconds.values())
        row = {**vars(self._clock), "seconds": seconds, "return": float(np.mean(returns)), **measures, **diagnosis}
        self.evaluations.append(row)
        self.measures = measures
        self._tell_of_metric()
        self._timer.lap("evaluate")
        spread = {f"return_{name}": getattr(np, name)(returns) for name in ("std", "min", "max")}
        metrics = {name: float(value) for name, value in (row | spread).items()}
        self._events.send("on_evaluation", metrics)
        self._timer.lap("save")
        return metrics

    def _with_metric(self, measures: Metrics) -> Metrics:
        """An env may give `is_success` only when it is true."""
        metric, env = self.ranking.metric, self._job.policy.spec.name
        if metric in (None, "return", *measures):
            return measures
        if metric != "success_rate":
            raise InputError(f"env.eval_metric is {metric!r}, but no episode of {env} ended with that key in its info.")
        if not self.evaluations:
            logger.warning("No episode of %s ended with is_success or success in its info, so none succeeded.", env)
        return measures | {metric: 0.0}

    def _tell_of_metric(self) -> None:
        if self.ranking.metric is None and self.metric != self._told_metric:
            self._told_metric = self.metric
            if self.metric == "return":
                logger.info("The env has now paid a reward, so the return chooses ckpt_best.")
            else:
                logger.info(
                    "The env pays no reward, so expert_distance chooses ckpt_best: 0 is as near as held-out "
                    "demonstrations, and 1 is a random policy. To stop on it, set env.eval_metric and env.stop_value."
                )

    def state_dict(self) -> dict[str, Any]:
        return self._state.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A checkpoint that does not say which evaluations were scheduled is judged by its last."""
        latest = state["evaluations"][-1] if state["evaluations"] else {}
        self._state.load_state_dict({"scheduled": latest, "training_returns": [], "measures": {}, **state})


class Filming(Callback):
    """After each evaluation, plays its first episodes again for the camera, into `videos/iteration_N`."""

    def __init__(self, film: Callable[[Path], None]) -> None:
        self._film = film

    def on_evaluation(self, trainer: Any, metrics: Metrics) -> None:
        if not (folder := trainer.folder / "videos" / f"iteration_{trainer.train_iter}").exists():
            with keeping_global_states():
                self._film(folder)
