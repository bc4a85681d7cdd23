"""Runs an installed Salt's modules in Salt's own loader.

They call each other directly, because they count on sharing objects. Only what needs a daemon goes back to Saltpan.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import warnings
from typing import Any, Callable, Iterator, Mapping

from .loader import parameters

# For each kind's folder, the tag of Salt's loader and the option that names more folders.
KINDS = {
    "modules": ("module", "module_dirs"),
    "states": ("states", "states_dirs"),
    "runners": ("runners", "runner_dirs"),
    "pillar": ("pillar", "pillar_dirs"),
    "returners": ("returner", "returner_dirs"),
    "beacons": ("beacons", "beacons_dirs"),
    "renderers": ("render", "render_dirs"),
    "sdb": ("sdb", "sdb_dirs"),
    "tops": ("top", "top_dirs"),
    "output": ("output", "outputter_dirs"),
    "engines": ("engines", "engines_dirs"),
    "serializers": ("serializers", "serializers_dirs"),
}

# Salt's versions of these would look for Salt's own daemon, or change a copy of its data.
DAEMON_FUNCTIONS = (
    *("beacons.", "cp.", "event.", "mine.", "pillar.", "publish.", "saltutil.", "schedule.", "state."),
    *("grains.append", "grains.del", "grains.remove", "grains.set"),
)

# The loaders that a whitelist binds. A template has one of its own, as modules may call what templates may not.
WHITELISTS = {"states": "whitelist_state_modules", "templates": "whitelist_modules"}

# What Salt's modules remember of the machine, which a state of Saltpan's may have changed since.
MACHINE_CACHES = ("group.", "mount.", "pkg.", "service.", "systemd.", "user.")

CALL_GLOBALS = (
    *("__env__", "__instance_id__", "__low__", "__lowstate__", "__running__"),
    *("__jid__", "__jid_event__", "__tag__", "__user__"),
)

Dunders = Mapping[str, Any]


def module_folders(opts: Mapping[str, Any], kind: str) -> list[str]:
    tag, option = KINDS[kind]
    return list(importlib.import_module("salt.loader")._module_dirs(opts, kind, tag, ext_type_dirs=option))


@functools.lru_cache(maxsize=None)
def loader_class() -> Any:
    """Salt is imported only here, as that takes half a second."""
    base: Any = importlib.import_module("salt.loader").LazyLoader
    # Importing Salt turns these on, and its modules give one at each call.
    for category in (DeprecationWarning, FutureWarning):
        warnings.simplefilter("ignore", category)

    class Loader(base):  # type: ignore[misc]
        """`saltpan` has Saltpan's functions of this kind. They go first for the names that start with `first`."""

        saltpan: Mapping[str, Callable[..., Any]] = {}
        first: tuple[str, ...] = ()

        def __getitem__(self, name: str) -> Any:
            if self.whitelist and str(name).partition(".")[0] not in self.whitelist:
                raise KeyError(name)
            if isinstance(name, str) and name.startswith(self.first):
                with contextlib.suppress(KeyError):
                    return self.saltpan[name]
            try:
                return self.own(name)
            except KeyError:
                if name not in self.saltpan:
                    raise
                return self.saltpan[name]

        def own(self, name: str) -> Any:
            return super().__getitem__(name)

    return Loader


class SaltModule:
    """One of Salt's modules, in the shape of a tree's."""

    def __init__(self, loader: Any, name: str, stems: list[str]) -> None:
        self.name = name
        self.initialised = False
        # Left to itself, the loader would answer a name that it lacks by loading every file.
        for stem in stems:
            if stem in loader.file_mapping and stem not in loader.loaded_files:
                loader._load_module(stem)
        prefix = name + "."
        self.functions = {key[len(prefix) :]: loader.own(key) for key in list(loader._dict) if key.startswith(prefix)}
        reasons = (loader.missing_modules.get(key) for key in (name, *stems))
        self._reason = str(next(filter(None, reasons), ""))

    def describe(self) -> dict[str, object]:
        if not self.functions:
            return {"name": self.name, "functions": [], "declined": self._reason}
        described = [
            {
                "name": name,
                "doc": inspect.cleandoc(function.__doc__ or ""),
                "params": parameters(function),
                "outputter": getattr(function, "__outputter__", None),
            }
            for name, function in self.functions.items()
        ]
        served_by = next(iter(self.functions.values())).__module__.rpartition(".")[2]
        return {"name": self.name, "functions": described, "provider": served_by}


class InstalledSalt:
    """Salt's loaders for one set of options, grains and pillar, which they copy when they are built."""

    def __init__(self, role: str, dunders: Dunders, saltpan: Mapping[str, Any]) -> None:
        self._class = loader_class()
        self._saltpan = saltpan
        self._loaders: dict[str, Any] = {}
        self._modules: dict[tuple[str, str], SaltModule] = {}
        self._opts = complete_opts(role, dunders["__opts__"])
        self._pack = {name: dunders[name] for name in ("__context__", "__grains__", "__pillar__")}
        files = importlib.import_module("saltpan_helper.salt_files").serve_files(saltpan["modules"], self._opts)
        utils = importlib.import_module("salt.loader").utils(self._opts, context=dunders["__context__"])
        self._pack.update(__proxy__={}, __file_client__=files, __utils__=utils)
        self._loaders["utils"] = utils
        shared = {"__salt__": "modules", "__states__": "states", "__serializers__": "serializers"}
        tables = {name: self._loader(kind) for name, kind in shared.items()}
        self._pack.update(tables)
        for loader in self._loaders.values():
            loader.pack.update(self._pack)
        self.adopt(dunders)

    def module(self, kind: str, name: str, stems: list[str]) -> SaltModule:
        if (kind, name) not in self._modules:
            self._modules[kind, name] = SaltModule(self._loader(kind), name, stems)
        return self._modules[kind, name]

    def adopt(self, dunders: Dunders) -> None:
        """Gives the loaders what differs from one call to the next."""
        self._dunders = dunders
        for kind, loader in self._loaders.items():
            self._prepare(kind, loader)
        context = dunders["__context__"]
        for key in [key for key in context if isinstance(key, str) and key.startswith(MACHINE_CACHES)]:
            del context[key]

    @contextlib.contextmanager
    def serving(self, dunders: Dunders) -> Iterator[None]:
        outer = self._dunders
        self.adopt(dunders)
        try:
            yield
        finally:
            self.adopt(outer)

    def _prepare(self, kind: str, loader: Any) -> None:
        loader.opts["test"] = bool(self._dunders["__opts__"].get("test"))
        if kind in ("states", "runners"):
            loader.inject_globals = {name: self._dunders[name] for name in CALL_GLOBALS if name in self._dunders}

    def _loader(self, kind: str) -> Any:
        if kind in self._loaders:
            return self._loaders[kind]
        folder = "modules" if kind in ("providers", "templates") else kind
        loader = self._class(
            module_folders(self._opts, folder),
            self._opts,
            tag=KINDS[folder][0],
            virtual_enable=kind != "providers",
            whitelist=self._opts.get(WHITELISTS.get(kind, "")) or None,
            pack=dict(self._pack),
            extra_module_dirs=self._pack["__utils__"].module_dirs,
        )
        self._loaders[kind] = loader
        if kind != "providers" and folder in self._saltpan:
            loader.saltpan = self._saltpan[folder]
            provided = tuple(f"{module}." for module in self._opts["providers"] or ())
            # Salt's config.get would look up any sdb:// reference that the minion put in its grains, as the master.
            guarded = ("config.get",) if self._opts["__role"] == "master" and self._opts.get("minion_id") else ()
            loader.first = DAEMON_FUNCTIONS + provided + guarded if folder == "modules" else ("",)
        if kind == "renderers" and self._opts.get("whitelist_modules"):
            loader.pack["__salt__"] = self._loader("templates")
        if kind == "runners":
            loader.pack["__salt__"] = loader
        if kind == "engines":
            loader.pack["__runners__"] = self._loader("runners") if self._opts["__role"] == "master" else {}
        if hasattr(self, "_dunders"):
            self._prepare(kind, loader)
        return loader


def complete_opts(role: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Saltpan's options, over Salt's defaults for those that Saltpan has no use for."""
    config = importlib.import_module("salt.config")
    defaults = {**config.DEFAULT_MINION_OPTS, **(config.DEFAULT_MASTER_OPTS if role == "master" else {})}
    opts = {**defaults, **given, "__role": role}
    master = opts["master"][0] if isinstance(opts["master"], list) and opts["master"] else opts["master"]
    opts.setdefault("master_uri", f"tcp://{master}:{opts['master_port']}")
    return opts
