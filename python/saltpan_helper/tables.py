"""`__salt__`, `__states__`, `__utils__` and `__jid_event__`."""
import builtins
import importlib
import os
from collections.abc import Mapping, MutableMapping

from . import wire


class Table(Mapping):
    """Functions by dotted name, which can also be spelled `table.module.function`."""

    def __getattr__(self, module):
        if module.startswith("_"):
            raise AttributeError(module)
        return ModuleView(self, module)

    def __bool__(self):
        return True

    def __len__(self):
        return sum(1 for _ in self)


class ModuleView:
    def __init__(self, table, module):
        self._table = table
        self._module = module

    def __getattr__(self, function):
        try:
            return self._table["{}.{}".format(self._module, function)]
        except KeyError as error:
            raise AttributeError(*error.args) from None


class Functions(Table):
    """Saltpan's functions or states, with the tree's own among them."""

    def __init__(self, table, channel, loader, with_salt=True):
        self._with_salt = with_salt
        self._table = table
        self._channel = channel
        self._loader = loader

    def __iter__(self):
        return iter(self._channel.ask(op="list", table=self._table))

    def __getitem__(self, name):
        found = isinstance(name, str) and self._channel.ask(op="find", table=self._table, name=name, withSalt=self._with_salt)
        if not found:
            raise KeyError(name)
        if found is not True:
            return self._loader.get(found["kind"], found["path"], found["stem"]).functions[found["member"]]

        def call(*args, **kwargs):
            # What a job was published with is passed on by habit, and means nothing to the function.
            kwargs = {key: value for key, value in kwargs.items() if not key.startswith("__pub_")}
            request = {"op": "call", "table": self._table, "name": name, "args": wire.encode(list(args)), "kwargs": wire.encode(kwargs)}
            if self._table == "states":
                return wire.decode(self._channel.ask(**dict(request, op="state", test=bool(builtins.__opts__.get("test")))))
            answer = self._channel.ask(**request)
            given = [*args, *kwargs.values()]
            for at, value in answer["altered"]:
                refill(given[at], wire.decode(value))
            if "grains" in answer:
                refill(builtins.__grains__, wire.decode(answer["grains"]))
            if "retcode" in answer:
                builtins.__context__["retcode"] = answer["retcode"]
            if "same" not in answer:
                return wire.decode(answer["value"])
            if name == "pillar.get" and given[answer["same"]] is KeyError:
                raise KeyError("Pillar key not found: {}".format(given[0]))
            return given[answer["same"]]

        call.__name__ = name.partition(".")[2]
        return call


def refill(mapping, contents):
    """Makes a change that a function made to its copy of a mapping, keeping the mappings within it."""
    if not isinstance(mapping, MutableMapping):
        return
    for key in [key for key in mapping if key not in contents]:
        del mapping[key]
    for key, value in contents.items():
        if isinstance(value, dict) and isinstance(mapping.get(key), MutableMapping):
            refill(mapping[key], value)
        elif key not in mapping or wire.encode(mapping[key]) != wire.encode(value):
            mapping[key] = value


class JobEvents:
    """Fires events under a runner's own tag."""

    def __init__(self, channel):
        self._channel = channel

    def fire_event(self, data, tag):
        self._channel.ask(op="event", tag=str(tag), data=wire.encode(data))


class Utils(Table):
    """The functions of the tree's `_utils` and, where Salt's package is installed, of `salt.utils`."""

    def __init__(self, loader):
        self._loader = loader

    def __iter__(self):
        for stem, path in self._files():
            module = self._loader.get("utils", path, stem)
            if module.declined is None:
                yield from ("{}.{}".format(module.name, function) for function in module.functions)

    def __getitem__(self, name):
        wanted, _, function = name.partition(".")
        for stem, path in self._files():
            if stem == wanted or mentions(path, wanted):
                module = self._loader.get("utils", path, stem)
                if module.declined is None and module.name == wanted and function in module.functions:
                    return module.functions[function]
        try:
            return getattr(importlib.import_module("salt.utils." + wanted), function)
        except (ImportError, AttributeError):
            raise KeyError("{} is neither in _utils nor in an installed salt.utils".format(name)) from None

    def _files(self):
        for folder in self._loader.utils:
            for entry in sorted(os.listdir(folder)):
                stem, suffix = os.path.splitext(entry)
                path = os.path.join(folder, entry) if suffix == ".py" else os.path.join(folder, entry, "__init__.py")
                if not stem.startswith("_") and os.path.isfile(path):
                    yield stem, path


def mentions(path, name):
    """Whether the file might give itself this name."""
    with open(path, encoding="latin-1") as file:
        return any(line.startswith("__virtualname__") and name in line for line in file)
