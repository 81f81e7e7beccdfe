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
_UNDONE = "CREATE TABLE IF NOT EXISTS undone (id INTEGER PRIMARY KEY)"  # questions whose answer was ever taken back


class Answer(NamedTuple):
    question: int
    label: float | None


class Labels:
    """Several threads may use one. All but the segments and clips is also kept in memory, so no call scans the file."""

    def __init__(self, file: Path, must_exist: bool = False) -> None:
        self.file, self._lock = file, threading.RLock()
        address = f"{existing_file(file).absolute().as_uri()}?mode=rw" if must_exist else file.absolute().as_uri()
        try:
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False, isolation_level=None)
            if version := self._run("PRAGMA user_version")[0][0]:
                require_known_version(version, FORMAT_VERSION, file)  # first, since a later one may have other tables
            if not (version or must_exist):
                self._database.executescript(_SCHEMA)
            rows = self._run("SELECT id, digest, answered, label FROM questions ORDER BY answered, id")
        except sqlite3.Error as error:
            raise InputError(f"{file} cannot be opened as a file of labels ({describe(error)}).") from None
        self.digests: dict[int, str] = dict(sorted(row[:2] for row in rows))  # of each question's segments
        self._by_digest = {found: question for question, found in self.digests.items()}
        self._answers = {question: Answer(question, label) for question, _, turn, label in rows if turn is not None}
        self._unanswered = self.digests.keys() - self._answers.keys()
        self._turn = max((turn or 0 for _, _, turn, _ in rows), default=0)

    def find(self, pair: Columns) -> int | None:
        """The number of the question about these two segments, in this order, if there is one."""
        return self._by_digest.get(digest_of(pair))

    def ask(self, pair: Columns, clips: Sequence[bytes | None] = (None, None)) -> int:
        if (found := digest_of(pair)) not in self._by_digest:
            arrays: dict[str, Any] = {name: pair[name] for name in SAVED}
            np.savez_compressed(content := io.BytesIO(), **arrays)
            insert = "INSERT INTO questions (digest, segments, left_clip, right_clip) VALUES (?, ?, ?, ?)"
            with self._lock:
                question = self._database.execute(insert, (found, content.getvalue(), *clips)).lastrowid
                assert question is not None
                self.digests[question], self._by_digest[found] = found, question
                self._unanswered.add(question)
        return self._by_digest[found]

    def answer(self, question: int, label: float | None) -> bool:
        """False if it has an answer already, which then stands."""
        with self._lock:
            if question not in self._unanswered:
                return False
            self._turn += 1
            self._run("UPDATE questions SET label = ?, answered = ? WHERE id = ?", label, self._turn, question)
            self._unanswered.remove(question)
            self._answers[question] = Answer(question, label)
            return True

    def undo(self, question: int) -> None:
        with self._lock:
            if question in self._answers:
                self._run(_UNDONE)
                self._run("INSERT OR IGNORE INTO undone VALUES (?)", question)
                self._run("UPDATE questions SET label = NULL, answered = NULL WHERE id = ?", question)
                del self._answers[question]
                self._unanswered.add(question)

    def undone(self) -> set[int]:
        self._run(_UNDONE)
        return {row[0] for row in self._run("SELECT id FROM undone")}

    def answers(self) -> list[Answer]:
        """In the order in which they were given."""
        with self._lock:
            return list(self._answers.values())

    def questions(self) -> list[int]:
        with self._lock:
            return list(self.digests)

    def unanswered(self) -> list[int]:
        with self._lock:
            return sorted(self._unanswered)

    def __len__(self) -> int:
        """The questions that have been asked."""
        return len(self.digests)

    def pair(self, question: int) -> Columns:
        content = self._run("SELECT segments FROM questions WHERE id = ?", question)[0][0]
        with np.load(io.BytesIO(content)) as arrays:
            pair = dict(arrays)
        if digest_of(pair) != self.digests[question]:
            raise InputError(f"The segments of question {question} in {self.file} are not those that were asked about.")
        return pair

    def clip(self, question: int, side: int) -> bytes | None:
        found = self._run("SELECT left_clip, right_clip FROM questions WHERE id = ?", question)
        return found[0][side] if found else None

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


def digest_of(pair: Columns) -> str:
    return digest(pair[name] for name in SAVED)
