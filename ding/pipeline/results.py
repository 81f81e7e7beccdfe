"""The files that say what a run was and how it went: its settings, its history, and its result."""

import json
import pickle
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ding.builder.job import Job
from ding.config.files import as_source
from ding.pipeline.callback import Metrics
from ding.pipeline.evaluation import Evaluations
from ding.utils.migrations import VERSION
from ding.utils.run_folder import RunFolder
from ding.worker.evaluator import Outcome


def summarise(job: Job, evaluations: Evaluations, final: Outcome, best: Metrics) -> dict[str, Any]:
    """The content of `result.json`."""
    rows, levels = evaluations.evaluations, job.feed.judge.levels
    of_expert = ("random_distance", "expert_success_rate", "expert_episodes")
    return {
        **final.measures,
        **({"evidence": final.evidence} if final.evidence else {}),
        **{name: levels[name] for name in of_expert if levels.get(name) is not None},
        "format_version": VERSION,
        "stop": evaluations.ranking.reaches_stop_value(rows[-1] if rows else {}, rows),
        **vars(job.policy.runtime.clock),
        "eval_value": float(np.mean(final.returns)) if final.returns else None,
        "eval_value_raw": final.returns,
        "eval_metric": evaluations.metric,
        "best": best,
        **({"held_out": evaluations.held_out} if evaluations.held_out else {}),
        "finish_time": time.ctime(),
    }


def write_result(folder: RunFolder, result: dict[str, Any]) -> None:
    folder.write(folder.result, json.dumps(result, indent=2) + "\n")
    folder.write(folder.pickled_result, pickle.dumps(result))


def withdraw(folder: RunFolder) -> None:
    """Remove the result of a run that goes on, since it would say that the run has ended."""
    for file in (folder.result, folder.pickled_result):
        file.unlink(missing_ok=True)


def write_history(folder: RunFolder, job: Job, evaluations: Evaluations) -> None:
    runtime, (main, create) = job.policy.runtime, job.pair
    history = {"format_version": VERSION, "seed": runtime.seed, "main_config": main, "create_config": create}
    history |= {"inputs": job.fingerprints, "evaluations": evaluations.evaluations, "seconds": runtime.timer.seconds}
    history |= {"eval_metric": evaluations.metric, **job.feed.judge.levels, **evaluations.summary}
    folder.write(folder.history, json.dumps(history, indent=2) + "\n")


def write_settings(folder: RunFolder, job: Job) -> None:
    """And the state of the repository that it was started in, less uncommitted lines, which may hold secrets."""
    for file in (folder.config, folder.formatted_config):
        folder.write(file, as_source({**job.pair[0], "seed": job.policy.runtime.seed}, job.pair[1]))
    if any((parent / ".git").exists() for parent in (Path.cwd(), *Path.cwd().parents)):
        for file, command in ((folder.git_log, "log -n 20 --no-patch"), (folder.git_diff, "diff HEAD --name-status")):
            with suppress(OSError, subprocess.SubprocessError):
                done = subprocess.run(
                    ["git", *command.split()], capture_output=True, timeout=10, stdin=subprocess.DEVNULL
                )
                file.write_bytes(done.stdout)
