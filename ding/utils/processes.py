"""What a child process needs so that it never outlives its parent."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """From now on, this process ends when the one that started it does, even by SIGKILL."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
