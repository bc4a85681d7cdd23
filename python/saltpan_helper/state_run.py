"""`__running__` and `__lowstate__`. They grow with the run, so they are fetched only for a state that reads them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Iterator, Mapping, Sequence

from . import wire


class RunData:
    def __init__(self, channel: Any, part: str) -> None:
        self._channel = channel
        self._part = part

    @cached_property
    def _data(self) -> Any:
        return wire.decode(self._channel.ask(op="run", part=self._part))

    def __getitem__(self, key: Any) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self._data

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return repr(self._data)

    def __deepcopy__(self, _: object) -> Any:
        return wire.decode(wire.encode(self._data))


class Running(RunData, Mapping[str, Any]):
    """The results so far, by each state's key."""


class LowState(RunData, Sequence[Any]):
    """Every low chunk of the run."""


def state_globals(channel: Any) -> dict[str, object]:
    return {
        "__running__": Running(channel, "running"),
        "__lowstate__": LowState(channel, "lowstate"),
        "__instance_id__": str(id(channel)),
    }


def aggregate(function: Any, chunks: list[dict[str, Any]], running: Running) -> dict[str, object]:
    """Calls `mod_aggregate` for the first chunk. It marks the others whose work it takes on."""
    low = function(chunks[0], chunks, running)
    return {"low": wire.encode(low), "taken": [at for at, chunk in enumerate(chunks) if at and chunk.get("__agg__")]}
