"""Points Salt's modules at Saltpan as they are imported, so that code which never imports Salt pays nothing."""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any, Sequence

from .orders import Master
from .tables import Functions

# These exist even in a Python that does not have Salt's package.
CLIENT_MODULES = ("salt.client", "salt.runner", "salt.wheel")
# Each has its function in master_caches.py.
CACHE_MODULES = {
    "salt.cache": "adapt_cache",
    "salt.loader": "adapt_loader",
    "salt.returners.local_cache": "adapt_job_cache",
    "salt.utils.minions": "adapt_matching",
}


class SaltImports:
    def __init__(self, channel: Any, loader: Any) -> None:
        self._master = Master(channel)
        self._functions = Functions("modules", channel, loader)

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in CLIENT_MODULES and name not in CACHE_MODULES:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        loader: Any = AdaptingLoader(spec and spec.loader, self)
        if spec is None:
            return importlib.machinery.ModuleSpec(name, loader) if name in CLIENT_MODULES else None
        spec.loader = loader
        return spec

    def adapt(self, module: ModuleType, is_salts: bool) -> None:
        on_master = vars(builtins).get("__opts__", {}).get("__role") == "master"
        name = module.__name__
        if name in CACHE_MODULES:
            if on_master:
                caches = importlib.import_module(".master_caches", __package__)
                getattr(caches, CACHE_MODULES[name])(module, self._master)
            return
        clients: Any = importlib.import_module(".clients", __package__)
        clients.Client.master, clients.Caller.functions = self._master, self._functions
        # Salt's own classes stay where they lead to another daemon, by that daemon's config.
        if name == "salt.client" and not (is_salts and on_master):
            vars(module).update(Caller=clients.Caller)
        if is_salts and not on_master:
            return
        replacements = {
            "salt.client": {"LocalClient": clients.LocalClient, "get_local_client": clients.LocalClient},
            "salt.runner": {"RunnerClient": clients.RunnerClient},
            "salt.wheel": {"WheelClient": clients.WheelClient, "Wheel": clients.WheelClient},
        }
        vars(module).update(replacements[name])


class AdaptingLoader:
    def __init__(self, salts: Any, imports: SaltImports) -> None:
        self._salts = salts
        self._imports = imports

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._salts is not None:
            module.__loader__ = self._salts
            self._salts.exec_module(module)
        self._imports.adapt(module, self._salts is not None)
