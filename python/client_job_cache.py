"""The job cache that Salt's clients read for themselves. It asks Saltpan's master, on the socket of its own commands.

The master copies this file to where the config of `python_client` looks for returners, and Salt's loader runs it.
"""

from __future__ import annotations

import os
import socket
from typing import Any

import salt.exceptions
import salt.payload
import salt.utils.jid
import salt.utils.msgpack

# Salt's loader sets this.
__opts__: dict[str, Any]

PROTOCOL_VERSION = 1
TIMEOUT_SECONDS = 60


def get_load(jid: str) -> dict[str, Any]:
    """A client waits for results only if this is not empty."""
    if not salt.utils.jid.is_jid(jid):
        return {}
    if _read_secret("admin") is None:
        # Another user may have started the job under a login, of which this module knows nothing.
        return {"jid": jid}
    (reply,) = _ask("jobs.get", jid=jid)
    load: dict[str, Any] = reply["value"] or {}
    if load:
        load["Minions"] = load.pop("minions")
    return load


def get_jid(jid: str) -> dict[str, Any]:
    return dict(reply["item"] for reply in _ask("jobs.returns", jid=jid))


def get_jids() -> dict[str, Any]:
    loads = (reply["item"] for reply in _ask("jobs.find"))
    return {load["jid"]: salt.utils.jid.format_jid_instance(load["jid"], load) for load in loads}


def prep_jid(nocache: bool = False, passed_jid: str | None = None) -> str:
    """After a runner or wheel function in a script's own process, Salt fails unless this and the next two exist."""
    return passed_jid or str(salt.utils.jid.gen_jid(__opts__))


def save_load(jid: str, load: dict[str, Any], minions: Any = None) -> None:
    """Only the master writes its store."""


def returner(load: dict[str, Any]) -> None:
    """Only the master writes its store."""


def _ask(command: str, **body: Any) -> list[Any]:
    own = str(os.geteuid())
    secret = _read_secret("admin") or _read_secret(own)
    if secret is None:
        _exchange({"enrol": os.geteuid()}, {})
        secret = _read_secret(own)
    return _exchange({"secret": secret}, {"ask": command, "body": body})


def _read_secret(name: str) -> str | None:
    try:
        with open(os.path.join(__opts__["saltpan_operator_dir"], f"{name}.secret"), encoding="ascii") as file:
            return file.read()
    except OSError:
        return None


def _exchange(greeting: dict[str, Any], request: dict[str, Any]) -> list[Any]:
    replies: list[Any] = []
    unpacker = salt.utils.msgpack.Unpacker(raw=False, strict_map_key=False, max_buffer_size=0)
    with socket.socket(socket.AF_UNIX) as master:
        master.settimeout(TIMEOUT_SECONDS)
        master.connect(os.path.join(__opts__["saltpan_operator_dir"], "master.sock"))
        master.sendall(salt.payload.dumps({**greeting, "version": PROTOCOL_VERSION}) + salt.payload.dumps(request))
        for chunk in iter(lambda: master.recv(65536), b""):
            unpacker.feed(chunk)
            for reply in unpacker:
                if "error" in reply:
                    raise salt.exceptions.SaltClientError(reply["error"])
                if "end" in reply:
                    return replies
                replies.append(reply)
    raise salt.exceptions.SaltClientError("Lost the connection to the master.")
