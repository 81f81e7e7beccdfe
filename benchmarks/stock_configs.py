"""Starts DI-engine's configs for the envs that ding has, and counts those that update or ask for a user's file.

python -m benchmarks.stock_configs [NAME_PATTERN...]

Its wheel is downloaded and unpacked in a temporary folder. Each config goes to the entry that its script calls. Only
amounts are changed, so that the first update comes soon: the numbers of envs, steps and updates, and the batch size.
"""

import fnmatch
import logging
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

import ding.entry.training  # noqa: F401  (before the processes are forked)
from benchmarks.peers import row
from ding import entry
from ding.config.files import dotted, load_pair, set_key
from ding.pipeline.callback import Callback
from ding.utils import InputError

FAMILIES, TARGET = ("classic_control", "box2d", "mujoco", "atari", "minigrid", "petting_zoo"), 175
UPDATES, ASKS = "It updates", "It asks for a file that the user must supply"
ASKING = re.compile("does not exist|_path is missing|no policy to use|has no checkpoint after")
MOST = {
    **dict.fromkeys(["policy.learn.update_per_collect", "policy.learn.epoch_per_collect"], 1),
    **dict.fromkeys(["policy.collect.n_sample", "policy.learn.batch_size", "policy.learn.per_train_iter_k"], 4),
    **{f"{part}reward_model.update_per_collect": 1 for part in ("", "rnd_", "episodic_")},
}
ALWAYS = {"env.collector_env_num": 2, "env.evaluator_env_num": 0, "policy.executor": "eager", "exp_name": "run"}
ALWAYS |= {"policy.random_collect_size": 0, "policy.other.replay_buffer.replay_buffer_size": 2000}


class Updated(Exception):
    pass


class StopAtAnUpdate(Callback):
    def on_round(self, trainer: Any, metrics: dict[str, float]) -> None:
        if trainer.train_iter:
            raise Updated


def start(file: Path) -> None:
    main, create = pair = load_pair(file)
    given, script = dotted(main), file.read_text().rpartition("__main__")[2]
    for key, value in ({key: min(given[key], most) for key, most in MOST.items() if key in given} | ALWAYS).items():
        set_key(main, key, value)
    if "env.n_pistons" in given:  # each step has 5 MB of images, for which its networks would have 250 million weights
        set_key(main, "policy.other.replay_buffer.replay_buffer_size", 10)
        set_key(main, "policy.model.hidden_size_list", [2, 2, 2, 8])
        set_key(main, "policy.learn.batch_size", 1)
    if dotted(create).get("env_manager.type") == "subprocess":
        create["env_manager"]["type"] = "base"
    called = next(iter(re.findall(r"^\s*(serial_pipeline\w*|collect_demo_data)\(", script, re.M)), "serial_pipeline")
    if "trex" in called or "trex_collecting_data" in script:  # DI-engine itself has renamed these
        called = "serial_pipeline_preference_based_irl"
    if called == "collect_demo_data" or "save_path" in main["policy"].get("collect", {}):
        entry.collect_demo_data(pair, 0, 8, state_dict_path=given.get("policy.collect.model_path"))
    elif called == "serial_pipeline_gail":
        entry.serial_pipeline_gail(pair, None, collect_data=False, callbacks=[StopAtAnUpdate()])
    elif called == "serial_pipeline_bc":
        entry.serial_pipeline_bc(pair, 0, "expert.pkl", callbacks=[StopAtAnUpdate()])
    else:
        getattr(entry, called, entry.serial_pipeline)(pair, callbacks=[StopAtAnUpdate()])


def outcome(file: Path) -> str:
    logging.getLogger("ding").setLevel(os.environ.get("DING_LOG_LEVEL", "ERROR"))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        os.chdir(folder)
        try:
            start(file)
        except Updated:
            return UPDATES
        except InputError as error:
            lines = [line.removeprefix(f"{file}: ") for line in str(error).splitlines()]
            others = [line for line in lines if not ASKING.search(line)]
            return (
                re.sub(r" Choose from.*| To train without.*|(?<=policy.type is )'\w+', which is ", "", others[0])
                if others
                else ASKS
            )
        except Exception as error:
            return f"A fault: {error!r:.200}"
    return "It ends without an update"


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--jobs", default=1, help="Configs at a time.")
def main(patterns: tuple[str, ...], jobs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
        subprocess.run([*pip, "DI-engine==0.5.3"], check=True)
        zipfile.ZipFile(next(Path(folder).glob("*.whl"))).extractall(folder)
        files = sorted(file for family in FAMILIES for file in Path(folder, "dizoo", family).rglob("*_config.py"))
        files = [file for file in files if any(fnmatch.fnmatch(file.stem, pattern) for pattern in patterns or ["*"])]
        names = defaultdict(list)
        with multiprocessing.get_context("fork").Pool(jobs, maxtasksperchild=1) as pool:
            for file, found in zip(files, pool.imap(outcome, files), strict=True):
                names[found.replace(f"{file}", "The file")].append(file.stem.removesuffix("_config"))
    row("Outcome", "Configs", "Which", header=True)
    for found, which in sorted(names.items(), key=lambda item: -len(item[1])):
        row(found, len(which), "" if found == UPDATES else ", ".join(which))
    count = len(names[UPDATES]) + len(names[ASKS])
    print(f"\n{count} of {len(files)} update or ask for a file.")
    sys.exit(int(not patterns and count < TARGET))


if __name__ == "__main__":
    main()
