"""Plays the ONNX export of a policy that `benchmarks.imitate` trained, beside the policy itself, and times its actions.

python -m benchmarks.exported TASK RUN_FOLDER

The task's observation must be one array. The exit status is 1 if a target is missed.
"""

import sys
import tempfile
import time

import numpy as np

from benchmarks.imitate import JUDGE_SEED, judge
from benchmarks.imitation_tasks import TASKS
from benchmarks.peers import keep_to_one_core, row
from ding.entry import load_policy

MOST_GAP, MOST_MILLISECONDS = 0.03, 5


def main(name: str, folder: str) -> None:
    import onnxruntime

    keep_to_one_core()
    task, policy, options, seconds = TASKS[name], load_policy(folder), onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch:
        policy.export(file := f"{scratch}/policy.onnx")
        session = onnxruntime.InferenceSession(file, options)
    blank = policy.carrier.blank(1)

    def act(obs: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        feed = blank | {"obs": obs[None].astype(np.float32)} | ({} if state is None else {"state": state})
        started = time.thread_time()
        action, state = session.run(None, feed)
        seconds.append(time.thread_time() - started)
        return action[0], state

    original, exported = judge(policy, task), task.score(task.worth_of(act, JUDGE_SEED))
    usual, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
    row("The policy's score", "The export's", "Median ms an action", "99th percentile", header=True)
    row(f"{original:.3f}", f"{exported:.3f}", f"{usual:.2f}", f"{slow:.2f}")
    sys.exit(int(abs(original - exported) > MOST_GAP or slow > MOST_MILLISECONDS))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
