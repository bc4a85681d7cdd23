"""What a state knows of its run. `__running__` and `__lowstate__` grow with it, so they are fetched only if read."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from . import wire


class RunData:
    def __init__(self, channel: Any, part: str) -> None:
        self._channel = channel
        self._part = part

    @cached_property
    def data(self) -> Any:
        return wire.decode(self._channel.ask(op="run", part=self._part))

    def __getitem__(self, key: Any) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.data

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return repr(self.data)

    def __deepcopy__(self, _: object) -> Any:
        return wire.decode(wire.encode(self.data))


class Running(RunData, Mapping[str, Any]):
    """The results so far, by each state's key."""


class LowState(RunData, Sequence[Any]):
    """Every low chunk of the run."""


def state_globals(channel: Any, path: str | None) -> dict[str, object]:
    """A tree's module at `path` that names one of them gets a real dict or list, as it may test the type."""
    source = Path(path).read_bytes() if path else b""
    parts = {"__running__": Running(channel, "running"), "__lowstate__": LowState(channel, "lowstate")}
    given = {name: part.data if name.encode() in source else part for name, part in parts.items()}
    return {**given, "__instance_id__": str(id(channel))}


def swap_runas(context: dict[str, Any], runas: str | None) -> str | None:
    """Salt's `cmd` finds a state's `runas` in `__context__`. Returns the one that was there."""
    before: str | None = context.pop("runas", None)
    if runas:
        context["runas"] = runas
    return before


def aggregate(function: Any, chunks: list[dict[str, Any]], running: Mapping[str, Any]) -> dict[str, object]:
    """Calls `mod_aggregate` for the first chunk. It marks the others whose work it takes on."""
    low = function(chunks[0], chunks, running)
    return {"low": wire.encode(low), "taken": [at for at, chunk in enumerate(chunks) if at and chunk.get("__agg__")]}
