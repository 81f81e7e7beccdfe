"""The files that say how a run went: `history.json` after each evaluation, and `result.json` at its end."""

import json
import pickle
import time
from pathlib import Path
from typing import Any

import numpy as np

from ding.builder.job import Job
from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.evaluation import Evaluation
from ding.utils.files import RESULT_VERSION, atomic_write
from ding.worker.evaluator import Outcome


def summarise(
    job: Job, evaluation: Evaluation, final: Outcome, best: Metrics, executor: str, resumed_from: int
) -> dict[str, Any]:
    """The content of `result.json`."""
    latest = evaluation.evaluations[-1] if evaluation.evaluations else {}
    of_expert = ("random_distance", "expert_success_rate", "expert_episodes")
    return {
        **final.measures,
        **{name: job.levels[name] for name in of_expert if job.levels.get(name) is not None},
        "format_version": RESULT_VERSION,
        "stop": evaluation.ranking.reaches_stop_value(latest, evaluation.evaluations),
        **vars(job.policy.runtime.clock),
        "eval_value": float(np.mean(final.returns)) if final.returns else None,
        "eval_value_raw": final.returns,
        "eval_metric": evaluation.metric,
        "best": best,
        "finish_time": time.ctime(),
        "executor": executor,
        "resumed_from": resumed_from,
    }


class Results(Callback):
    def __init__(self, job: Job, folder: Path, evaluation: Evaluation) -> None:
        self._job, self._folder, self._evaluation = job, folder, evaluation

    def on_evaluation(self, trainer: Any, metrics: Metrics) -> None:
        self._write_history()

    def write(self, result: dict[str, Any]) -> None:
        self._write_history()
        self._write_json("result.json", result)
        with atomic_write(self._folder / "result.pkl") as stream:
            pickle.dump(result, stream)

    def withdraw(self) -> None:
        """Remove the result of a run that goes on, since it would say that the run has ended."""
        for name in ("result.json", "result.pkl"):
            (self._folder / name).unlink(missing_ok=True)

    def _write_history(self) -> None:
        job, runtime = self._job, self._job.policy.runtime
        run = {"seed": runtime.seed, "main_config": job.pair[0], "create_config": job.pair[1], "inputs": job.inputs}
        measured: dict[str, Any] = {"evaluations": self._evaluation.evaluations, "seconds": runtime.timer.seconds}
        measured |= {"eval_metric": self._evaluation.metric, **job.levels}
        self._write_json("history.json", {"format_version": RESULT_VERSION} | run | measured | self._evaluation.summary)

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        with atomic_write(self._folder / name) as stream:
            stream.write(json.dumps(content, indent=2).encode() + b"\n")
