"""Checkpoints survive full disks, damage and rivals."""

import errno
import os
import shutil
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from ding import entry
from ding.cli.main import main
from ding.entry import serial_pipeline
from ding.utils import InputError, RunError
from ding.utils.run_folder import RunFolder
from tests.helpers import pair, result, weights

HOOK = "policy.learn.learner.hook"


def config(**hook):
    settings = {HOOK: {"save_ckpt_after_iter": 3, **hook}, "policy.learn.resume_training": True}
    return pair("dqn", "Line-v0", settings)


@pytest.mark.parametrize(("hook", "kept"), [({"keep_ckpt": 3}, [15, 12, 9]), ({"keep_ckpt": 0}, [15, 12, 9, 6, 3, 0])])
def test_old_checkpoints_are_pruned_with_their_companions(hook, kept):
    serial_pipeline(config(**hook), max_train_iter=15)
    assert list(RunFolder(Path("run")).checkpoints()) == kept
    assert {path.name for path in Path("run/ckpt").glob("*.pt")} == {f"replay_{n}_{n // 3 * 32}.pt" for n in kept}


def test_checkpoints_are_saved_by_time_too_and_do_not_grow_with_the_replay():
    serial_pipeline(config(save_ckpt_after_iter=10**6, save_ckpt_after_seconds=1e-9, keep_ckpt=0), max_train_iter=60)
    sizes = {updates: path.stat().st_size for updates, path in RunFolder(Path("run")).checkpoints().items()}
    assert list(sizes) == list(range(60, -1, -3))
    assert sizes[60] < sizes[0] + 1000


def cut(path):
    path.write_bytes(path.read_bytes()[:-900])


def flip(path):
    """In the bytes of a tensor, where torch itself would notice nothing."""
    content = torch.load(path)
    tensor = content["model"]["q.encoder.0.weight"] if "model" in content else content["replay"]["columns"]["obs"]
    raw = tensor.numpy().tobytes()[:64]
    path.write_bytes(path.read_bytes().replace(raw, raw[::-1], 1))


@pytest.mark.parametrize(
    ("name", "damage"),
    [(name, damage) for name in ("iteration_9.pth.tar", "replay_9_96.pt") for damage in (cut, flip)]
    + [("replay_9_96.pt", Path.unlink)],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(name, damage, caplog):
    unbroken = weights(serial_pipeline(config(), max_train_iter=15))
    shutil.rmtree("run")
    serial_pipeline(config(), max_train_iter=9)
    damage(Path("run/ckpt", name))
    Path("run/ckpt/.iteration_12.pth.tar.77.tmp").touch()
    assert torch.equal(weights(serial_pipeline(config(), max_train_iter=15)), unbroken)
    assert result()["resumed_from"] == 6
    assert name in "".join(record.getMessage() for record in caplog.records if record.levelname == "WARNING")
    assert not list(Path("run/ckpt").glob(".*"))


def test_a_newer_format_or_a_folder_of_wrecks_is_refused():
    serial_pipeline(config(), max_train_iter=6)
    torch.save({"format_version": 99}, "run/ckpt/iteration_6.pth.tar")
    with pytest.raises(InputError, match=r"iteration_6.pth.tar has format version 99"):
        serial_pipeline(config(), max_train_iter=9)
    for path in RunFolder(Path("run")).checkpoints().values():
        cut(path)
    with pytest.raises(InputError, match=r"No checkpoint in .*run.ckpt is whole"):
        serial_pipeline(config(), max_train_iter=9)


def test_a_full_disk_leaves_the_previous_checkpoint_whole(monkeypatch):
    serial_pipeline(config(), max_train_iter=6)
    files = {path: path.read_bytes() for path in Path("run/ckpt").iterdir()}

    def save(_, stream):
        stream.write(b"half a file")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", save)
        with pytest.raises(RunError, match=r"replay_9_96.pt cannot be written.*No space left"):
            serial_pipeline(config(), max_train_iter=15)
    assert {path: path.read_bytes() for path in Path("run/ckpt").iterdir()} == files
    serial_pipeline(config(), max_train_iter=15)
    assert result()["resumed_from"] == 6


def test_two_live_runs_cannot_share_a_folder():
    with RunFolder.claimed(Path("run"), resume=True), pytest.raises(InputError, match="run is in use by another run"):
        serial_pipeline(config(), max_train_iter=3)
    assert not Path("run/ckpt").exists()


def test_evaluation_needs_only_the_file():
    serial_pipeline(pair("sac", "Line-v0", {"policy.obs_norm": True}, continuous=True), max_train_iter=8)
    expected = result()["eval_value"]
    shutil.move("run/ckpt/iteration_8.pth.tar", "moved here.pth.tar")
    shutil.rmtree("run")
    assert entry.eval("moved here.pth.tar") == entry.eval(None, load_path="moved here.pth.tar") == expected
    assert float(CliRunner().invoke(main, ["-m", "eval", "--load-path", "moved here.pth.tar"]).stdout) == expected
