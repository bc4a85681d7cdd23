"""Renders a minion's highstate with this interpreter's Salt, for `migrate.compare`. No state function is called.

The request on standard input and the answer on standard output are MessagePack. `salt-call` would not do: it sends the
result to the master, and before 3008 it does not show the order in which states run.
"""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any


def salt(name: str) -> Any:
    return importlib.import_module("salt." + name)


def pretend_to_call(low: dict[str, Any], *_: object, **__: object) -> dict[str, object]:
    # After the trial that a prereq asks for, the next call of this chunk is the real one.
    low["__prereq__"] = False
    return {"result": True, "changes": {"any": True}, "comment": ""}


def in_running_order(state: Any, chunks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Has Salt walk the requisites, with everything that touches the machine or the master replaced."""
    by_tag = {salt("state")._gen_tag(chunk): dict(chunk) for chunk in chunks}
    state.mocked = state.opts["test"] = True
    state.opts["grains"].pop("state_runs_disabled", None)
    state.call = pretend_to_call
    state._mod_aggregate = lambda low, *_, **__: low
    state._mod_init = state.event = state.check_pause = lambda *_, **__: None
    state.check_failhard = lambda *_, **__: False
    ran = [by_tag.pop(tag) for tag in state.call_chunks(chunks) if tag in by_tag]
    return [*ran, *by_tag.values()]


def render_file(functions: Any, arguments: dict[str, Any]) -> dict[str, object]:
    try:
        if "contents" in arguments:
            text = functions["file.apply_template_on_contents"](**arguments)
            return {"error": str(text.get("data"))} if isinstance(text, dict) else {"text": text}
        path, _, error = functions["file.get_managed"](**arguments)
        if error or not path:
            return {"error": str(error)}
        with open(path, "rb") as rendered:
            text = rendered.read()
        # Salt gives a binary source back as it is, in its cache.
        if os.path.basename(path).startswith("__salt.tmp."):
            os.remove(path)
        return {"text": text}
    except Exception as error:  # A template can raise anything.
        return {"error": str(error)}


def render(request: dict[str, Any], pillar: dict[str, Any]) -> dict[str, object]:
    """Fills `pillar`, whose values are to be hidden even in an error."""
    opts = salt("config").minion_config(request["conf_file"], cache_minion_id=False)
    opts.update(request["options"], __cli="salt-call")
    minion = salt("minion").SMinion(opts)
    with salt("state").HighState(salt("utils.state").get_sls_opts(minion.opts, **request["environments"])) as high:
        state = high.state
        pillar.update(state.opts["pillar"])
        if state.opts["pillar"].get("_errors"):
            return {"errors": ["Pillar failed to render.", *map(str, state.opts["pillar"]["_errors"])]}
        high.push_active()
        chunks = high.compile_low_chunks()
        if not all(isinstance(chunk, dict) for chunk in chunks):
            return {"errors": [str(error) for error in chunks]}
        loaders = {"state": state.states, "function": state.functions}
        used = {f"{chunk['state']}.{chunk['fun']}" for chunk in chunks}
        return {
            "grains": dict(state.opts["grains"]),
            "unloaded": [name for name in used if name not in state.states],
            "has": [name in loaders[kind] for kind, name in request["names"]],
            "files": [render_file(state.functions, arguments) for arguments in request["files"]],
            "chunks": in_running_order(state, chunks),
        }


if __name__ == "__main__":
    del sys.path[0]
    # A module or a template may print.
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        asked = salt("payload").loads(sys.stdin.buffer.read(), encoding="utf-8")
        secrets: dict[str, Any] = {}
        try:
            answer = render(asked, secrets)
        except (Exception, SystemExit) as failure:
            answer = {"errors": [f"{type(failure).__name__}: {failure}"]}
        output.write(salt("payload").dumps({**answer, "pillar": secrets}, use_bin_type=True))
    # Salt's connections can keep threads alive.
    os._exit(0)
