"""The file of labels: an SQLite database, in which each question and each answer is on disk before the call returns."""

import io
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ding.core.errors import InputError, describe
from ding.core.fingerprints import digest
from ding.core.types import Columns
from ding.utils.files import existing_file, require_known_version

FORMAT_VERSION = 1
FILE_NAME = "labels.db"
SAVED = ("obs", "action", "next_obs", "valid")

_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS questions (
    id INTEGER PRIMARY KEY,
    digest TEXT UNIQUE NOT NULL,
    segments BLOB NOT NULL,  -- an .npz of obs, action, next_obs and valid, each [2, time, ...]
    left_clip BLOB,
    right_clip BLOB,
    answered INTEGER,  -- counts up as answers are given, and is NULL until then
    label REAL  -- 0 for the left, 1 for the right, 0.5 for a tie, and NULL where the teacher could not tell
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Answer(NamedTuple):
    question: int
    label: float | None


class Labels:
    """Several threads may use one."""

    def __init__(self, file: Path, must_exist: bool = False) -> None:
        self.file, self._lock = file, threading.Lock()
        address = f"{existing_file(file).absolute().as_uri()}?mode=rw" if must_exist else file.absolute().as_uri()
        try:
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False, isolation_level=None)
            if version := self._run("PRAGMA user_version")[0][0]:
                require_known_version(version, FORMAT_VERSION, file)  # first, since a later one may have other tables
            if version or must_exist:
                self._run("SELECT label FROM questions")  # every row, so that a damaged file fails here
            else:
                self._database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise InputError(f"{file} cannot be opened as a file of labels ({describe(error)}).") from None

    def find(self, pair: Columns) -> int | None:
        """The number of the question about these two segments, if there is one."""
        found = self._run("SELECT id FROM questions WHERE digest = ?", _digest(pair))
        return found[0][0] if found else None

    def ask(self, pair: Columns, clips: Sequence[bytes | None] = (None, None)) -> int:
        arrays: dict[str, Any] = {name: pair[name] for name in SAVED}
        np.savez_compressed(content := io.BytesIO(), **arrays)
        columns = "digest, segments, left_clip, right_clip"
        self._run(
            f"INSERT OR IGNORE INTO questions ({columns}) VALUES (?, ?, ?, ?)",
            _digest(pair),
            content.getvalue(),
            *clips,
        )
        return self._run("SELECT id FROM questions WHERE digest = ?", _digest(pair))[0][0]

    def answer(self, question: int, label: float | None) -> bool:
        """False if it has an answer already, which then stands."""
        order = "(SELECT coalesce(max(answered), 0) + 1 FROM questions)"
        change = f"UPDATE questions SET label = ?, answered = {order} WHERE id = ? AND answered IS NULL"
        with self._lock:
            return self._database.execute(change, (label, question)).rowcount > 0

    def undo(self, question: int) -> None:
        self._run("UPDATE questions SET label = NULL, answered = NULL WHERE id = ?", question)

    def answers(self) -> list[Answer]:
        """In the order in which they were given."""
        rows = self._run("SELECT id, label FROM questions WHERE answered IS NOT NULL ORDER BY answered")
        return [Answer(*row) for row in rows]

    def questions(self) -> list[int]:
        return [row[0] for row in self._run("SELECT id FROM questions ORDER BY id")]

    def unanswered(self) -> list[int]:
        return [row[0] for row in self._run("SELECT id FROM questions WHERE answered IS NULL ORDER BY id")]

    def __len__(self) -> int:
        """The questions that have been asked."""
        return self._run("SELECT count(*) FROM questions")[0][0]

    def pair(self, question: int) -> Columns:
        content = self._run("SELECT segments FROM questions WHERE id = ?", question)[0][0]
        with np.load(io.BytesIO(content)) as arrays:
            return dict(arrays)

    def clip(self, question: int, side: int) -> bytes | None:
        found = self._run("SELECT left_clip, right_clip FROM questions WHERE id = ?", question)
        return found[0][side] if found else None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


def _digest(pair: Columns) -> str:
    return digest(pair[name] for name in SAVED)
