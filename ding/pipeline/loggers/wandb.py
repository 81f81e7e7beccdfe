"""A run in Weights & Biases. The client's own environment variables, such as `WANDB_PROJECT`, say where."""

import os
from typing import Any

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.records import settings_of
from ding.utils.extras import import_extra
from ding.utils.run_folder import RunFolder


class WandbLogger(Callback):
    """The record's id is kept in the run's folder, so that a resumed run goes on with it."""

    def __init__(self) -> None:
        self._wandb = import_extra("wandb", "wandb", "The logger 'wandb'")

    def on_start(self, trainer: Any) -> None:
        id_file = RunFolder(trainer.folder).logs / "wandb_id.txt"
        self._run = self._wandb.init(
            id=id_file.read_text().strip() if id_file.exists() else None,
            resume="allow",
            project=os.environ.get("WANDB_PROJECT", "ding"),
            name=os.environ.get("WANDB_NAME", trainer.config[0]["exp_name"]),
            dir=os.environ.get("WANDB_DIR", RunFolder(trainer.folder).logs),
            config=settings_of(trainer),
            allow_val_change=True,
            reinit="create_new",  # it leaves alone any other run of this process
            # The command line and the repository's diff, which the client would upload, may hold secrets.
            settings={"console": "off", "x_disable_meta": True, "disable_git": True, "disable_code": True},
        )
        id_file.write_text(self._run.id)
        is_offline = trainer.policy.data == "dataset" or getattr(trainer.policy.config, "is_offline", False)
        self._run.define_metric("*", step_metric="train_iter" if is_offline else "env_step")

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        self._run.log({"env_step": trainer.env_step, "train_iter": trainer.train_iter, **scalars})

    def on_end(self, trainer: Any) -> None:
        self._run.summary.update({f"result/{name}": value for name, value in (trainer.result or {}).items()})
        self._run.finish(exit_code=int(trainer.result is None))
