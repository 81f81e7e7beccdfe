"""The labelling page: a person answers in a browser, while the run goes on."""

import secrets
import threading
import time
from typing import Any, Self

from ding.core.errors import InputError
from ding.core.spec import EnvSpec
from ding.core.types import Columns
from ding.reward_model.base import Film
from ding.reward_model.comparison.labels import Labels
from ding.reward_model.comparison.page.clips import Clips
from ding.reward_model.comparison.segments import SegmentPool
from ding.reward_model.comparison.teachers import Teacher
from ding.utils.extras import import_extra
from ding.utils.log import logger

_LAST_POLL = 1.2  # seconds in which an open page learns that the run is over
_NEEDS_USER = {"needs_user": True}  # a grid, whose runs are quiet, shows these lines


def require_server() -> None:
    import_extra("flask", "page", "The labelling page")


class PageTeacher(Teacher):
    """It serves the page from when it is entered until it is left. `config` is a `PreferenceConfig`."""

    def __init__(self, labels: Labels, config: Any, spec: EnvSpec, pool: SegmentPool, film: Film) -> None:
        super().__init__(labels)
        self._config, self._clips = config, Clips(spec, pool, film)
        self._status, self._seen_at = "training", -float("inf")

    def ask(self, pair: Columns) -> int:
        return self.labels.ask(pair, self._clips.of(pair))

    @property
    def is_behind(self) -> bool:
        """By more than one set of questions, or by any of the very last ones."""
        is_last = len(self.labels) >= self._config.labels
        return len(self.labels.unanswered()) > (0 if is_last else self._config.questions)

    def wait_if(self, is_due: bool) -> bool:
        """Whether the run is to wait, which the page then shows."""
        waits = is_due and self.is_behind
        if waits and self._status != "waiting":
            logger.info("The run is waiting for your labels, at %s", self.address, extra=_NEEDS_USER)
        self._status = "waiting" if waits else "training"
        return waits

    def state(self) -> dict[str, Any]:
        """What the page shows."""
        self._seen_at = time.monotonic()
        answers, unanswered = self.labels.answers(), self.labels.unanswered()
        return {
            "prompt": self._config.prompt,
            "status": self._status,
            "done": len(answers),
            "left": max(self._config.labels - len(answers), len(unanswered)),
            "question": unanswered[0] if unanswered else None,
            "last": answers[-1].question if answers else None,
        }

    def __enter__(self) -> Self:
        from ding.reward_model.comparison.page.server import make_page_server

        token = secrets.token_urlsafe(16)
        try:
            self._server = make_page_server(self.labels, self.state, token, self._config.port)
        except OSError as error:
            raise InputError(f"reward_model.port is {self._config.port}, which cannot be used: {error}.") from None
        self.address = f"http://127.0.0.1:{self._server.port}/?token={token}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        logger.info("To give labels, open %s", self.address, extra=_NEEDS_USER)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._status = "stopped" if error_type else "finished"
        if time.monotonic() - self._seen_at < 2 * _LAST_POLL:
            time.sleep(_LAST_POLL)
        self._server.shutdown()
