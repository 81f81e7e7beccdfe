"""Loggers, against their real clients, offline."""

import csv
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ding.entry import serial_pipeline
from ding.pipeline.loggers.csv import CsvLogger
from ding.utils import InputError
from tests.helpers import at_random, pair, play, result, weights

HOOK = "policy.learn.learner.hook"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    settings |= {f"WANDB_{name}_DIR": str(tmp_path / "wandb") for name in ("CACHE", "CONFIG", "DATA")}
    for name, value in (settings | {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}).items():
        monkeypatch.setenv(name, value)


def config(*loggers, **settings):
    hook = dict(log_show_after_iter=3, save_ckpt_after_iter=3)
    return pair(settings={"loggers": loggers, HOOK: hook, "policy.learn.resume_training": True, **settings})


def train_in_two_goes(*loggers):
    for updates in (6, 12):
        serial_pipeline(config(*loggers), max_train_iter=updates)


def table(name):
    with Path("run/log/csv", name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_tensorboard_is_the_default_and_gets_the_config_the_scalars_and_the_result():
    for updates in (3, 6):
        serial_pipeline(pair(settings={"policy.learn.resume_training": True}), max_train_iter=updates)
    events = EventAccumulator("run/log/serial").Reload()
    assert [event.step for event in events.Scalars("learner_iter/total_loss_avg")] == [3, 6]
    texts = (events.Tensors(f"{tag}/text_summary")[-1].tensor_proto.string_val[0] for tag in ("config", "result"))
    settings, outcome = map(json.loads, texts)
    assert (settings["policy.type"], settings["policy.learn.batch_size"], outcome) == ("dqn", 16, result())


def test_csv_goes_on_from_the_checkpoint_with_no_row_twice_or_cut_short():
    serial_pipeline(config("csv"), max_train_iter=9)
    for path in Path("run/ckpt").glob("*_9*"):  # as if it had been killed before that checkpoint
        path.unlink()
    with Path("run/log/csv/scalars.csv").open("a") as file:
        file.write("12")
    serial_pipeline(config("csv", **{"policy.load_path": "=1+1"}), max_train_iter=12)
    rows = table("scalars.csv")
    assert [row["train_iter"] for row in rows if row["learner/total_loss_avg"]] == ["3", "6", "9", "12"]
    assert [row["evaluator/reward_mean"] for row in rows if row["evaluator/reward_mean"]] == ["3.0", "3.0"]
    settings, outcome = ({row["key"]: row["value"] for row in table(name)} for name in ("config.csv", "result.csv"))
    assert (settings["policy.type"], settings["policy.load_path"], outcome["train_iter"]) == ("dqn", "'=1+1", "12")
    assert not Path("run/log/serial").exists()


def wandb_records(file):
    """The client's own file is in LevelDB's log format: a header, then records in pieces that fill 32 KiB blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pieces = file.read_bytes(), 7, b""
    while place + 7 <= len(content):
        size, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        pieces, place = pieces + content[place + 7 : place + 7 + size], place + 7 + size
        place += -place % 32768 if -place % 32768 < 7 else 0
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""


def test_wandb_gets_the_config_the_scalars_and_the_result_under_one_id(caplog):
    wandb = pytest.importorskip("wandb")
    train_in_two_goes("wandb")
    wandb.teardown()
    assert "logger failed" not in caplog.text
    records = [
        record for file in sorted(Path("run/log/wandb").glob("offline-*/*.wandb")) for record in wandb_records(file)
    ]

    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    runs = [record.run for record in records if record.HasField("run")]
    assert {run.run_id for run in runs} == {Path("run/log/wandb_id.txt").read_text()}
    assert values(runs[-1].config.update).items() >= {"policy.type": "dqn", "max_train_iter": 12, "seed": 0}.items()
    rows = [values(record.history.item) for record in records if record.HasField("history")]
    assert [row["env_step"] for row in rows if "learner/total_loss_avg" in row] == [32, 64, 96, 128]
    summary = values(item for record in records for item in record.summary.update)
    assert (summary["result/train_iter"], summary["result/eval_value"]) == (12, 3)


def test_mlflow_gets_the_config_the_scalars_and_the_result_in_one_run(caplog):
    mlflow = pytest.importorskip("mlflow")
    train_in_two_goes("mlflow")
    assert "logger failed" not in caplog.text
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("ding").experiment_id])
    history = client.get_metric_history(run.info.run_id, "learner/total_loss_avg")
    assert sorted(metric.step for metric in history) == [32, 64, 96, 128]
    assert (run.data.params["policy.type"], run.data.tags["resumed_with.max_train_iter"]) == ("dqn", "12")
    assert (run.data.metrics["result/train_iter"], run.info.status) == (12, "FINISHED")


def test_an_mlflow_store_that_cannot_be_used_is_a_warning(monkeypatch, caplog):
    pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    serial_pipeline(config("mlflow"), max_train_iter=6)
    assert (caplog.text.count("The mlflow logger failed"), result()["train_iter"]) == (1, 6)


@pytest.mark.parametrize("hook", ["on_start", "on_log", "on_end"])
def test_a_logger_that_fails_warns_once_and_stops_neither_the_run_nor_the_others(hook, monkeypatch, caplog):
    expected = weights(serial_pipeline(config(), max_train_iter=9))
    shutil.rmtree("run")
    monkeypatch.setattr(CsvLogger, hook, lambda *_: 1 / 0)
    assert torch.equal(weights(serial_pipeline(config("csv", "tensorboard"), max_train_iter=9)), expected)
    assert caplog.text.count("The csv logger failed, and the run goes on: ZeroDivisionError") == 1
    assert len(EventAccumulator("run/log/serial").Reload().Scalars("learner_step/total_loss_avg")) == 3


@pytest.mark.parametrize(
    ("name", "message"), [("wandb", r"pip install 'ding-rl\[wandb\]'"), ("wand", "loggers must be a list of any of")]
)
def test_a_logger_that_is_not_there_is_refused_before_anything_is_written(name, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=message):
        serial_pipeline(config(name))
    assert not Path("run").exists()


@pytest.mark.exhaustive
def test_wandb_charts_an_offline_run_by_its_updates():
    wandb = pytest.importorskip("wandb")
    settings = {"loggers": ["wandb"], "policy.online": False, "policy.collect.data_path": play("Line-v0", at_random, 2)}
    serial_pipeline(pair("discrete_cql", "Line-v0", settings), max_train_iter=4)
    wandb.teardown()
    (file,) = Path("run/log/wandb").glob("offline-*/*.wandb")
    assert [record.metric.step_metric for record in wandb_records(file) if record.metric.glob_name] == ["train_iter"]
