"""The folder that a run leaves behind."""

import itertools
import json
import pickle
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ding.config.files import Tree, as_source
from ding.policy.base import Policy
from ding.reward_model.mixer import Mixer
from ding.reward_model.saved import REWARD_FOLDER, reward_content
from ding.utils.checkpoint import save_checkpoint
from ding.utils.files import atomic_write

RESULT_VERSION = 1
_LEFT_BY_OTHER_ENTRIES = ("eval_config.py", "collect_demo_data_config.py", "expert_data.pkl", "video")


class RunFolder:
    """Made anew for each run: an earlier run's files are never written over."""

    def __init__(self, wanted: Path, pair: tuple[Tree, Tree], policy: Policy, reward_model: Mixer) -> None:
        self.path = _claim(wanted)
        self._pair, self._policy, self._reward_model = pair, policy, reward_model
        for name in ("total_config.py", "formatted_total_config.py"):
            (self.path / name).write_text(as_source(*pair), encoding="utf-8")
        _note_git_state(self.path)

    def save(self, name: str) -> None:
        clock = self._policy.runtime.clock
        content = {
            **self._policy.parts(training=True).state_dict(),
            "reward_model": self._reward_model.state_dict(),
            "last_iter": clock.train_iter,
            "last_step": clock.env_step,
            "seed": self._policy.runtime.seed,
            "main_config": self._pair[0],
            "create_config": self._pair[1],
        }
        save_checkpoint(self.path / "ckpt" / f"{name}.pth.tar", content)
        self.save_reward("ckpt_best" if name == "ckpt_best" else "ckpt_last")

    def save_reward(self, name: str) -> None:
        if content := reward_content(self._reward_model):
            save_checkpoint(self.path / REWARD_FOLDER / f"{name}.pth.tar", content)
        for term in self._reward_model.learned:
            term.model.save_own(self.path, name.removeprefix("ckpt_"))

    def write_result(self, result: dict[str, Any]) -> None:
        result = {"format_version": RESULT_VERSION, **result}
        with atomic_write(self.path / "result.json") as stream:
            stream.write(json.dumps(result, indent=2).encode() + b"\n")
        with atomic_write(self.path / "result.pkl") as stream:
            pickle.dump(result, stream)


def _note_git_state(folder: Path) -> None:
    """Of the repository that the run was started in, if there is one."""
    if not any((parent / ".git").exists() for parent in (Path.cwd(), *Path.cwd().parents)):
        return
    for name, arguments in {"git_log.txt": ["log", "-n", "20"], "git_diff.txt": ["diff", "--no-ext-diff"]}.items():
        with suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, stdin=subprocess.DEVNULL)
            (folder / name).write_bytes(done.stdout)


def _claim(wanted: Path) -> Path:
    """`wanted` if it holds no run, else the same name with the time. Making `log` is what claims a folder."""
    stamped = f"{wanted.resolve()}{time.strftime('_%y%m%d_%H%M%S')}"
    candidates = itertools.chain([wanted, Path(stamped)], (Path(f"{stamped}_{n}") for n in itertools.count(2)))
    while True:
        path = next(candidates)
        if path.exists() and (
            not path.is_dir() or any(file.name not in _LEFT_BY_OTHER_ENTRIES for file in path.iterdir())
        ):
            continue
        try:
            (path / "log").mkdir(parents=True)
        except FileExistsError:  # another process got there first
            continue
        return path
