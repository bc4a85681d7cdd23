"""Calls the plugins that supply or shape data, each in the way that its kind expects."""

from __future__ import annotations

import contextlib
import io
import sys
from typing import Any, Callable, Mapping

from . import wire
from .channel import Channel

JINJA_REGISTRIES = {
    "filter": ("JinjaFilter", "salt_jinja_filters"),
    "test": ("JinjaTest", "salt_jinja_tests"),
    "global": ("JinjaGlobal", "salt_jinja_globals"),
}


def call(invoke: Callable[..., Any], request: Mapping[str, Any], channel: Channel) -> dict[str, object]:
    """`invoke` takes the plugin's arguments and its keywords."""
    kind, args, kwargs = request["target"]["kind"], wire.decode(request["args"]), wire.decode(request["kwargs"])
    altered = []
    if kind == "renderers":
        value = text_of(invoke([as_file(args[0]), *args[1:]], dict(kwargs, renderers=Renderers(channel))))
    elif kind == "output":
        # Some outputters print instead of returning.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            value = invoke(args, kwargs)
        value = printed.getvalue() + ("" if value is None else str(value))
    elif kind == "pillar":
        # What an external pillar changes in the pillar so far stays changed.
        before = wire.encode(args[1])
        value = invoke(args, kwargs)
        after = wire.encode(args[1])
        altered = [[1, after]] if after != before else []
    else:
        value = invoke(args, kwargs)
    return {"value": wire.encode(value), "altered": altered}


def as_file(data: Any) -> Any:
    """Renderers hand each other text as a file."""
    return io.StringIO(data) if isinstance(data, str) else data


def text_of(data: Any) -> Any:
    if not hasattr(data, "read"):
        return data
    data.seek(0)
    return data.read()


class Renderers:
    """The `renderers` argument, with which one renderer runs another."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __getitem__(self, name: str) -> Callable[..., Any]:
        def render(data: Any, saltenv: str = "base", sls: str = "", **variables: Any) -> Any:
            variables.update(variables.pop("context", None) or {}, saltenv=saltenv, sls=sls)
            for own in ("renderers", "tmplpath"):
                variables.pop(own, None)
            request = {"name": name, "data": wire.encode(text_of(data)), "kwargs": wire.encode(variables)}
            return as_file(wire.decode(self._channel.ask(op="render", **request)))

        return render


def jinja_registry(kind: str) -> dict[str, Any]:
    """Empty until some module has imported Salt's decorators."""
    decorators = sys.modules.get("salt.utils.decorators.jinja")
    owner, table = JINJA_REGISTRIES[kind]
    return getattr(getattr(decorators, owner), table) if decorators else {}


def jinja_function(kind: str, name: str, file: str) -> Any:
    function = jinja_registry(kind).get(name)
    if function is None:
        raise LookupError(f"{file} did not register the Jinja {kind} '{name}' when it was loaded")
    if getattr(function, "jinja_pass_arg", None):
        raise TypeError(f"The Jinja {kind} '{name}' asks for Jinja's own context or environment, which it cannot have")
    return function


def forget_unloaded_jinja() -> None:
    """Salt keeps the first function of each name, which would hide that of a module that is loaded again."""
    for registry in map(jinja_registry, JINJA_REGISTRIES):
        for name, function in list(registry.items()):
            if getattr(function, "__module__", None) not in sys.modules:
                del registry[name]
