"""A run's evaluations: when one is due, playing it, and the record of them all."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from ding.builder.job import Job
from ding.core.errors import InputError
from ding.core.state import Fields
from ding.distributed import ranks
from ding.pipeline.callback import Metrics
from ding.pipeline.meter import Meter
from ding.pipeline.ranking import Ranking
from ding.pipeline.signals import Signals
from ding.utils.log import logger
from ding.utils.seeding import keeping_global_states
from ding.worker.evaluator import Outcome
from ding.worker.sources import LATEST_RETURNS


class Evaluations:
    """An evaluation's return is the env's, whatever the policy trains on. It leaves the training as it was.

    In a run without evaluator envs, the latest training episodes stand in for those of an evaluation.
    """

    def __init__(self, job: Job, meter: Meter, signals: Signals) -> None:
        self._job, self._judge, self._meter, self._signals = job, job.feed.judge, meter, signals
        self._clock, self._timer, env = job.policy.runtime.clock, job.policy.runtime.timer, job.experiment.env
        self.ranking, self._told_metric = Ranking(getattr(env, "eval_metric", None), env.stop_value), "return"
        self.evaluations: list[Metrics] = []
        self.returns: list[float] = []  # of the latest evaluation's episodes
        self.measures: Metrics = {}  # and what else it measured
        self.summary: dict[str, object] = {}  # of its diagnostics
        self.held_out: Metrics = {}  # the latest errors on recorded steps that are not trained on
        self._next_evaluation, self._held_out_at = job.feed.first_evaluation, 0
        self._rested_at = 0  # in env steps
        self._scheduled: Metrics = {}  # the latest evaluation that was not asked for by hand, or by the end of a call
        self._training_returns: list[float] = []
        names = "evaluations", "returns", "measures", "summary", "_next_evaluation", "_scheduled", "_training_returns"
        self._state = Fields(self, *names)

    @property
    def is_due(self) -> bool:
        return self._clock.train_iter >= self._next_evaluation and self._clock.env_step >= self._rested_at

    @property
    def is_current(self) -> bool:
        """Whether the latest was made where the run now stands."""
        return bool(self.evaluations) and vars(self._clock).items() <= self.evaluations[-1].items()

    @property
    def held_out_is_due(self) -> bool:
        period = self._job.config.eval_freq
        return bool(self._judge.held_out_errors) and self._clock.train_iter // period > self._held_out_at // period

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
        returns, measures, *_ = outcome or Outcome(self.returns, self.measures)
        paid = not measures or any(returns) or any(row["return"] for row in self.evaluations)
        words = [f"return {np.mean(returns):.5g}"] if returns and paid else []
        words += [f"{name} {value:.3g}" for name, value in measures.items()]
        return words + [f"held-out {name} {value:.3g}" for name, value in self.held_out.items()]

    def note_training_episodes(self) -> None:
        if self._judge.evaluate is None and self._meter.tallies:
            self._training_returns += [value for tally in self._meter.tallies for value in tally.latest]
            del self._training_returns[:-LATEST_RETURNS]

    def play(self, final: bool = False) -> Outcome:
        if self._judge.evaluate is None:
            return Outcome(self._training_returns.copy())
        self._meter.require_finite()
        self._timer.lap("log")
        # Among several ranks it cannot be given up, since the others wait for its result.
        with keeping_global_states(), self._signals.promptly() if ranks.place.size == 1 else nullcontext():
            return self._judge.evaluate(final)

    def play_on_first_rank(self, final: bool = False) -> Outcome:
        return ranks.from_first(Outcome([]) if ranks.place.rank else self.play(final))

    def scheduled(self) -> Outcome:
        if (outcome := self.play_on_first_rank()).returns:
            self._next_evaluation = self._clock.train_iter + self._job.config.eval_freq
            self._rested_at = self._clock.env_step + outcome.rest
            self._scheduled = {**vars(self._clock), "return": float(np.mean(outcome.returns)), **outcome.measures}
        return outcome

    def final(self) -> Outcome:
        """On episodes that have chosen no checkpoint and stopped no run, where there can be such."""
        if self._judge.evaluate is None or self._job.experiment.kind == "prompts":
            return Outcome(self.returns, self.measures)
        outcome = self.play_on_first_rank(final=True)
        self._timer.lap("evaluate")
        if "success_rate" in self.measures:  # an env may give that key only when it is true
            return outcome._replace(measures={"success_rate": 0.0} | outcome.measures)
        return outcome

    def measure_held_out(self) -> Metrics:
        """Empty if no steps are held out, or the policy has not changed since they were last measured."""
        if not self._judge.held_out_errors or (self.held_out and self._held_out_at == self._clock.train_iter):
            return {}
        self._held_out_at, self.held_out = self._clock.train_iter, self._judge.held_out_errors()
        return self.held_out

    def record(self, outcome: Outcome) -> tuple[Metrics, Metrics]:
        """Add it to the record. Returns its metrics as callbacks get them, and as loggers do."""
        self.returns, self.measures, diagnostics = outcome.returns, self._with_metric(outcome), self._judge.diagnostics
        with keeping_global_states():
            diagnosis = diagnostics(self._meter.window) if diagnostics else {}
        self.summary = diagnostics.summary() if diagnostics else {}
        returns = {name: float(getattr(np, name)(self.returns)) for name in ("mean", "std", "min", "max")}
        row = {**vars(self._clock), "seconds": sum(self._timer.seconds.values()), "return": returns["mean"]}
        self.evaluations.append(row := row | self.measures | diagnosis)
        self._tell_of_metric()
        self._timer.lap("evaluate")

        metrics = row | {f"return_{name}": value for name, value in returns.items() if name != "mean"}
        scalars = {f"evaluator/reward_{name}": value for name, value in returns.items()}
        scalars |= {f"evaluator/{name}": value for name, value in self.measures.items()}
        scalars |= {"buffer/pushed_in": row["env_step"]} | {f"reward_model/{k}": v for k, v in diagnosis.items()}
        return {k: float(value) for k, value in metrics.items()}, {k: float(value) for k, value in scalars.items()}

    def _with_metric(self, outcome: Outcome) -> Metrics:
        """An env may give `is_success` only when it is true."""
        metric, env = self.ranking.metric, self._job.policy.spec.name
        if metric in (None, "return", *outcome.measures):
            return outcome.measures
        if metric != "success_rate":
            raise InputError(f"env.eval_metric is {metric!r}, but no episode of {env} ended with that key in its info.")
        if not self.evaluations:
            logger.warning("No episode of %s ended with is_success or success in its info, so none succeeded.", env)
        return outcome.measures | {metric: 0.0}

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
        self._state.load_state_dict(state)
        self._held_out_at = self._clock.train_iter
