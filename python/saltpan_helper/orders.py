"""Orders for the master, which Saltpan carries out. src/client/python-orders.ts says what they may hold."""

from __future__ import annotations

import importlib
from typing import Any, Iterator

from . import wire

# Other threads cannot reach Saltpan while one waits.
LONGEST_WAIT_MS = 200


class Master:
    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._closed: list[int] = []

    def follow(self, **order: Any) -> Iterator[dict[str, Any] | None]:
        """Yields the replies, and None whenever none has come for a moment."""
        answer = self._ask(order=wire.encode(order))
        try:
            while "done" not in answer:
                reply = wire.decode(answer.get("reply"))
                if reply and "error" in reply:
                    raise exception(reply["error"], reply["message"])
                yield reply
                answer = self._ask(id=answer["id"])
        finally:
            # The garbage collector may get here in the middle of another request, so this waits for the next one.
            self._closed.append(answer["id"])

    def all(self, **order: Any) -> list[dict[str, Any]]:
        return [reply for reply in self.follow(**order) if reply is not None]

    def query(self, name: str, **body: Any) -> Any:
        return self.all(query=name, body=body)[0]["value"]

    def _ask(self, **request: Any) -> Any:
        closed, self._closed = self._closed, []
        return self._channel.ask(op="order", waitMs=LONGEST_WAIT_MS, closed=closed, **request)


def exception(name: str, message: str) -> Exception:
    """The class is looked up now, so that it is the one that modules catch: Salt's own if that is installed."""
    made: Exception = getattr(importlib.import_module("salt.exceptions"), name)(message)
    return made
