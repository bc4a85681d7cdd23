"""Gives Salt's code the master's data, where it would open caches that Saltpan does not keep and find nothing."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any, Callable

from .orders import Master, exception

# Salt 3008 has a bank for each kind of data. Earlier releases have one for each minion, below `minions`.
KINDS = ("grains", "pillar", "mine")
JOB_CACHE = "local_cache"


class MinionData:
    """Has the methods of `salt.cache.Cache`, for the banks of minions' data."""

    def __init__(self, master: Master) -> None:
        self._master = master

    @staticmethod
    def holds(bank: object) -> bool:
        return bank in KINDS or str(bank).partition("/")[0] == "minions"

    def fetch(self, bank: str, key: str) -> Any:
        if bank in KINDS:
            return self._of(key, bank) or {}
        id_ = bank.partition("/")[2]
        if key == "mine":
            return self._of(id_, "mine") or {}
        return {kind: data for kind in ("grains", "pillar") if (data := self._of(id_, kind)) is not None}

    def list(self, bank: str) -> Any:
        if "/" in bank:
            return [key for key in ("data", "mine") if self.fetch(bank, key)]
        return [*self.list_all("grains" if bank == "minions" else bank)]

    def list_all(self, bank: str, include_data: bool = False) -> dict[str, Any]:
        found = self._master.query("minions.data", tgt="*", kind=bank)
        return {id_: data if include_data else {} for id_, data in found if data}

    def contains(self, bank: str, key: str | None = None) -> bool:
        return bool(self.list(bank) if key is None else self.fetch(bank, key))

    def flush(self, bank: str, key: str | None = None) -> bool:
        id_ = key if bank in KINDS else bank.partition("/")[2] or key
        kinds = {"data": KINDS[:2], "mine": KINDS[2:]}.get(str(key), KINDS) if "/" in bank else KINDS
        target = {"tgt": [id_], "tgt_type": "list"} if id_ else {"tgt": "*"}
        for kind in (bank,) if bank in KINDS else kinds:
            self._master.query("minions.clear", kind=kind, **target)
        return True

    def store(self, bank: str, *_: Any, **__: Any) -> None:
        raise exception("SaltCacheError", f"salt.cache cannot write to '{bank}': only minions change their data.")

    def updated(self, bank: str, *_: Any, **__: Any) -> None:
        raise exception("SaltCacheError", f"salt.cache cannot tell when '{bank}' changed: Saltpan does not say.")

    def _of(self, id_: str, kind: str) -> Any:
        return dict(self._master.query("minions.data", tgt=[id_], tgt_type="list", kind=kind)).get(id_)


def adapt_cache(module: ModuleType, master: Master) -> None:
    """Other banks, such as those of Vault's runner, stay with Salt's own driver."""
    data = MinionData(master)

    def divert(name: str) -> Callable[..., Any]:
        salts = getattr(module.Cache, name)

        @functools.wraps(salts)
        def method(self: Any, bank: Any, *args: Any, **kwargs: Any) -> Any:
            if data.holds(bank):
                return getattr(data, name)(bank, *args, **kwargs)
            return salts(self, bank, *args, **kwargs)

        return method

    for name in ("fetch", "list", "list_all", "contains", "flush", "store", "updated"):
        if hasattr(module.Cache, name):
            setattr(module.Cache, name, divert(name))


def adapt_matching(module: ModuleType, master: Master) -> None:
    """Salt's own matching turns any failure into no match, and tells who is connected from its own sockets."""

    def check_minions(
        _: Any, expr: Any, tgt_type: str = "glob", delimiter: str = ":", greedy: bool = True, **__: Any
    ) -> dict[str, Any]:
        target = {"tgt": expr, "tgt_type": tgt_type, "delimiter": delimiter}
        if greedy:
            found = master.query("minions.match", **target)
        else:
            found = [id_ for id_, _data in master.query("minions.data", kind="mine", **target)]
        named = (expr.split(",") if isinstance(expr, str) else expr) if tgt_type == "list" else ()
        return {"minions": found, "missing": [id_ for id_ in named if id_ not in found], "ssh_minions": False}

    def connected_ids(_: Any, subset: Any = None, show_ip: bool = False) -> set[str]:
        if show_ip:
            raise exception("SaltClientError", "CkMinions.connected_ids cannot give addresses in Saltpan.")
        presence = master.query("minions.presence").items()
        return {id_ for id_, seen in presence if seen["whereabouts"] == "connected" and (not subset or id_ in subset)}

    module.CkMinions.check_minions = check_minions
    module.CkMinions.connected_ids = connected_ids


def job_cache(master: Master) -> dict[str, Callable[..., Any]]:
    """Returns the functions that read Salt's default job cache."""
    jids = importlib.import_module("salt.utils.jid")

    def get_load(jid: Any) -> dict[str, Any]:
        load: dict[str, Any] = (jids.is_jid(str(jid)) and master.query("jobs.get", jid=str(jid))) or {}
        if load:
            load["Minions"] = load.pop("minions")
        return load

    def get_jid(jid: Any) -> dict[str, Any]:
        return dict(master.query("jobs.returns", jid=str(jid))) if jids.is_jid(str(jid)) else {}

    def get_jids() -> dict[str, Any]:
        return {load["jid"]: jids.format_jid_instance(load["jid"], load) for load in master.query("jobs.find")}

    def get_jids_filter(count: int, filter_find_job: bool = True) -> list[Any]:
        loads = master.query("jobs.find", limit=int(count), without_find_job=bool(filter_find_job))
        return [jids.format_jid_instance_ext(load["jid"], load) for load in reversed(loads)]

    return {function.__name__: function for function in (get_load, get_jid, get_jids, get_jids_filter)}


def adapt_job_cache(module: ModuleType, master: Master) -> None:
    vars(module).update(job_cache(master))


def adapt_loader(module: ModuleType, master: Master) -> None:
    """Salt's loader reads a returner's file by itself, where no import hook sees it."""
    salts = module.returners

    @functools.wraps(salts)
    def returners(*args: Any, **kwargs: Any) -> Any:
        loader = salts(*args, **kwargs)
        for name, function in job_cache(master).items():
            loader[f"{JOB_CACHE}.{name}"] = function
        return loader

    vars(module)["returners"] = returners
