"""Loads a tree's modules by the rules that Salt's loader gives them."""
import builtins
import functools
import importlib
import importlib.util
import inspect
import os
import site
import sys

from . import wire

PARAMETER_KINDS = {inspect.Parameter.VAR_POSITIONAL: "rest", inspect.Parameter.VAR_KEYWORD: "extra"}


class Module:
    def __init__(self, kind, stem, python):
        self.kind = kind
        self.name = stem
        self.python = python
        # What __virtual__ gave as its reason for declining; None if it did not.
        self.declined = None
        self.initialised = False

    @property
    def functions(self):
        aliases = getattr(self.python, "__func_alias__", {})
        found = {}
        for name in getattr(self.python, "__load__", dir(self.python)):
            value = getattr(self.python, name, None)
            if not name.startswith("_") and is_trees_function(value):
                found[aliases.get(name, name)] = value
        return found

    def describe(self):
        outputters = getattr(self.python, "__outputter__", {})
        described = [
            {"name": name, "doc": inspect.getdoc(fn) or "", "params": parameters(fn), "outputter": outputters.get(name)}
            for name, fn in self.functions.items()
        ]
        if self.declined is not None:
            return {"name": self.name, "functions": described, "declined": self.declined}
        aliases = list(getattr(self.python, "__virtual_aliases__", ()))
        return {"name": self.name, "aliases": aliases, "functions": described}

    def introduce(self, opts):
        """Runs the hooks with which a module sets itself up and chooses its name."""
        hooks = vars(self.python)
        if callable(hooks.get("__init__")):
            hooks["__init__"](opts)
        if not callable(hooks.get("__virtual__")):
            return
        answer, reason = hooks["__virtual__"](), ""
        if isinstance(answer, tuple):
            answer, reason = answer[0], answer[1] if len(answer) > 1 else ""
        if not answer:
            self.declined = str(reason or "")
        else:
            self.name = answer if isinstance(answer, str) else hooks.get("__virtualname__", self.name)


def is_trees_function(value):
    """False for what a module merely imported from a library."""
    if isinstance(value, functools.partial):
        return True
    return inspect.isfunction(inspect.unwrap(value) if callable(value) else None) and str(
        getattr(value, "__module__", "")
    ).startswith(Loader.PREFIX)


def parameters(function):
    described = []
    for name, parameter in inspect.signature(function).parameters.items():
        entry = {"name": name, "kind": PARAMETER_KINDS.get(parameter.kind, "named")}
        if parameter.default is not parameter.empty:
            entry["default"] = wire.encode(parameter.default)
        described.append(entry)
    return described


class Loader:
    PREFIX = "saltpan_loaded_"

    def __init__(self):
        self.utils = []
        self._modules = {}
        self._folders = set()
        self._dunders = {}

    def reset(self, utils, rescan):
        """Forgets the tree's code, and with `rescan` notices packages that were installed since this process began."""
        folders = tuple(folder + os.sep for folder in self._folders.union(self.utils))
        for name, module in list(sys.modules.items()):
            if folders and str(getattr(module, "__dict__", {}).get("__file__")).startswith(folders):
                del sys.modules[name]
        if rescan and self._folders and hasattr(site, "getsitepackages"):
            for folder in filter(os.path.isdir, site.getsitepackages()):
                site.addsitedir(folder)
        self._modules.clear()
        sys.path[:] = [folder for folder in sys.path if folder not in self.utils] + utils
        self.utils = utils
        importlib.invalidate_caches()

    def publish(self, dunders):
        """Makes these the globals of every module, and gives those that they replace."""
        previous, self._dunders = self._dunders, dunders
        # As built-ins they also reach the files that a module imports.
        vars(builtins).update(dunders)
        for module in list(self._modules.values()):
            self._inject(module)
        return previous

    def get(self, kind, path, stem):
        if path not in self._modules:
            try:
                self._load(kind, path, stem)
            except BaseException:
                self._modules.pop(path, None)
                raise
        return self._modules[path]

    def _inject(self, module):
        scope = vars(module.python)
        # Salt gives a grain module no __salt__, so many define their own.
        own = module.kind == "grains" and isinstance(scope.get("__salt__"), dict)
        scope.update({name: value for name, value in self._dunders.items() if not (own and name == "__salt__")})

    def _load(self, kind, path, stem):
        spec = importlib.util.spec_from_file_location("{}{}_{}".format(self.PREFIX, kind, stem), path)
        module = Module(kind, stem, importlib.util.module_from_spec(spec))
        sys.modules[spec.name] = module.python
        self._modules[path] = module
        self._inject(module)
        folder = os.path.dirname(os.path.dirname(path) if spec.submodule_search_locations else path)
        self._folders.add(folder)
        sys.path.append(folder)
        try:
            spec.loader.exec_module(module.python)
            self._inject(module)
            module.introduce(self._dunders["__opts__"])
        finally:
            if folder in sys.path:
                sys.path.remove(folder)
