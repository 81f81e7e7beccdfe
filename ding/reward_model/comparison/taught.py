"""Ties a checkpoint to the labels that it learned from, so that a run is not resumed with others."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ding.core.errors import InputError, RunError
from ding.core.state import Fields
from ding.core.types import Columns
from ding.reward_model.comparison.labels import Labels, digest_of

_USUAL_UNDOS = 3


class Progress(Fields):
    """Fields of a `Preference`, among them `_asked` and `_learned`. They load only beside the same labels."""

    def __init__(self, owner: object, *names: str) -> None:
        super().__init__(owner, *names)
        self._own: Labels | None = None
        self._may_undo = False
        self._earlier: dict[str, list[str]] = {}

    def watch_own(self, labels: Labels, may_undo: bool) -> None:
        self._own, self._may_undo = labels, may_undo

    def watch_earlier(self, file: Path, examples: Sequence[tuple[Columns, float]]) -> None:
        self._earlier[str(file)] = [f"{digest_of(pair)} {label}" for pair, label in examples]

    def state_dict(self) -> dict[str, Any]:
        digests = [] if self._own is None else list(self._own.digests.values())
        return super().state_dict() | {"digests": digests, "earlier": self._earlier}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A file may have grown since the checkpoint. `digests` is None where they are unknown."""
        for file, before in state["earlier"].items():
            if self._earlier.get(file, before)[: len(before)] != before:
                raise _changed(file)
        if self._own is not None:
            self._require_own(self._own, state)
        super().load_state_dict(state)

    def _require_own(self, labels: Labels, state: Mapping[str, Any]) -> None:
        if len(labels) < len(state["asked"]):
            raise RunError(
                f"{labels.file} holds {len(labels)} questions, but the run has asked {len(state['asked'])}. "
                "Put back the file that belongs to its checkpoint, and resume again."
            )
        answers, digests = dict(labels.answers()), state["digests"] or []
        changed = {question for question, label in state["learned"] if answers.get(question) != label}
        if self._may_undo and state["digests"] is not None:
            changed -= labels.undone()
        elif self._may_undo:  # nothing says which were taken back, but a person goes back from the latest
            changed -= {question for question, _ in state["learned"][-_USUAL_UNDOS:]}
        if changed or list(labels.digests.values())[: len(digests)] != digests:
            raise _changed(labels.file)


def _changed(file: object) -> InputError:
    return InputError(
        f"the labels in {file} are not those that the run learned from. Put that file back, or learn from it in a new "
        "run, with another exp_name and reward_model.labels_path"
    )
