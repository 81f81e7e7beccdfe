"""A run as three CSV files in `log/csv`: `config.csv`, `scalars.csv` and `result.csv`."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ding.pipeline.callback import Callback, Metrics
from ding.pipeline.loggers.records import settings_of
from ding.utils.files import atomic_write
from ding.utils.run_folder import RunFolder
from ding.utils.spreadsheets import as_cell

FORMAT_VERSION = 1


class CsvLogger(Callback):
    """`scalars.csv` has a row for each logging period and each evaluation, and a column for each scalar."""

    def on_start(self, trainer: Any) -> None:
        self._folder: Path = RunFolder(trainer.folder).logs / "csv"
        self._write_values("config.csv", {"format_version": FORMAT_VERSION, **settings_of(trainer)})
        (self._folder / "result.csv").unlink(missing_ok=True)
        # A run that was killed has logged beyond the checkpoint that it goes on from, and will log those rows again.
        place = trainer.env_step, trainer.train_iter
        rows = self._rows() if RunFolder(trainer.folder).checkpoints() else []
        self._rewrite([row for row in rows if (int(row["env_step"]), int(row["train_iter"])) <= place])

    def on_log(self, trainer: Any, scalars: Metrics) -> None:
        row = {"env_step": trainer.env_step, "train_iter": trainer.train_iter, **scalars}
        if row.keys() - self._columns:
            self._rewrite([*self._rows(), row])
        else:
            with (self._folder / "scalars.csv").open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns).writerow(row)

    def on_end(self, trainer: Any) -> None:
        if trainer.result is not None:
            self._write_values("result.csv", trainer.result)

    def _rows(self) -> list[dict[str, Any]]:
        """Without a last line that a kill cut short."""
        path = self._folder / "scalars.csv"
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        return list(csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1])))

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        columns = list(dict.fromkeys(["env_step", "train_iter", *(name for row in rows for name in row)]))
        self._write("scalars.csv", [columns, *([row.get(name, "") for name in columns] for row in rows)])
        self._columns = columns

    def _write_values(self, name: str, values: Mapping[str, Any]) -> None:
        self._write(name, [("key", "value"), *((as_cell(key), as_cell(value)) for key, value in values.items())])

    def _write(self, name: str, rows: Iterable[Iterable[Any]]) -> None:
        csv.writer(text := io.StringIO()).writerows(rows)
        with atomic_write(self._folder / name) as stream:
            stream.write(text.getvalue().encode())
