"""Runs an engine."""

from __future__ import annotations

import threading
from typing import Callable


def run(start: Callable[[], object]) -> None:
    """As in a process of its own, an engine lasts until the threads that `start` left have ended too."""
    start()
    while True:
        others = [one for one in threading.enumerate() if not one.daemon and one is not threading.current_thread()]
        if not others:
            return
        others[0].join()
