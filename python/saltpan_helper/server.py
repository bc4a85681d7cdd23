"""The requests that Saltpan makes."""
import inspect
import linecache
import logging
import os
import threading
import time

from . import data_plugins, engines, salt_package, state_run, wire
from .channel import Channel, LogForwarder
from .errors import BadArguments
from .installed_salt import InstalledSalt
from .loader import Loader
from .salt_imports import SaltImports
from .tables import Functions, JobEvents, Utils

LOG_LEVELS = {"debug": logging.DEBUG, "trace": 5, "garbage": 1, "all": 1}


class Server:
    def __init__(self, descriptor):
        self.channel = Channel(descriptor, self._handle)
        self._loader = Loader()
        SaltImports(self.channel, self._loader).install()
        self._context = {}
        self._data = {}
        self._salt = None
        self._tables = {
            "__salt__": Functions("functions", self.channel, self._loader),
            "__states__": Functions("states", self.channel, self._loader),
            "__utils__": Utils(self._loader),
        }
        self._handlers = {
            "describe": self._describe,
            "call": self._call,
            "state": self._state,
            "aggregate": self._aggregate,
            "render": self._render,
            "engine": self._engine,
            "plugin": self._plugin,
            "jinja": self._jinja,
        }

    def _handle(self, request):
        self._adopt(request["changed"], request["afresh"])
        grains, pillar = self._data["grains"], self._data["pillar"]
        dunders = dict(
            self._tables,
            __grains__=grains,
            __pillar__=pillar,
            __opts__=dict(self._data["opts"], grains=grains, pillar=pillar),
            __context__=self._context,
            __env__=request.get("saltenv") or self._data["opts"].get("saltenv") or "base",
            __low__=wire.decode(request.get("low")) or {},
            __user__=self._data["opts"].get("user"),
        )
        if "jid" in request:
            jid = request["jid"]
            dunders.update(__jid__=jid, __tag__="salt/run/" + jid, __jid_event__=JobEvents(self.channel))
        if request.get("target", {}).get("kind") == "engines":
            dunders["__runners__"] = Functions("runners", self.channel, self._loader) if self._data["role"] == "master" else {}
        if "low" in request:
            dunders.update(state_run.state_globals(self.channel, request["target"].get("path")))
        outer = self._loader.publish(dunders)
        outer_runas = state_run.swap_runas(self._context, request.get("runas"))
        try:
            if "inSalt" in request.get("target", ()):
                with self._installed_salt(dunders).serving(dunders):
                    return self._handlers[request["op"]](request, dunders)
            return self._handlers[request["op"]](request, dunders)
        finally:
            state_run.swap_runas(self._context, outer_runas)
            self._loader.publish(outer)

    def _installed_salt(self, dunders):
        if self._salt is None:
            kinds = ("modules", "states", "runners")
            saltpan = {kind: Functions(kind, self.channel, self._loader, with_salt=False) for kind in kinds}
            self._salt = InstalledSalt(self._data["role"], dunders, saltpan)
        return self._salt

    def _adopt(self, changed, afresh):
        if afresh:
            self._context = {}
        before = dict(self._data.get("opts", {}), test=None)
        self._data.update({name: wire.decode(changed[name]) for name in ("grains", "pillar", "opts", "role") if name in changed})
        if changed.keys() & {"grains", "pillar", "modules"} or before != dict(self._data["opts"], test=None):
            self._salt = None
        if "opts" in changed:
            levels = (self._data["opts"].get(option) for option in ("log_level", "log_level_logfile"))
            logging.getLogger().setLevel(min(LOG_LEVELS.get(level, logging.INFO) for level in levels))
        if "environment" in changed:
            os.environ.clear()
            os.environ.update(changed["environment"])
        if "umask" in changed:
            os.umask(changed["umask"])
        if "modules" in changed:
            self._loader.reset(changed["modules"]["utils"], rescan=not afresh)
            data_plugins.forget_unloaded_jinja()

    def _module(self, request):
        target = request["target"]
        if "inSalt" in target:
            return self._salt.module("providers" if target.get("asProvider") else target["kind"], target["stem"], target["inSalt"])
        return self._loader.get(target["kind"], target["path"], target["stem"])

    def _describe(self, request, _):
        return self._module(request).describe()

    def _call(self, request, _):
        function = self._module(request).functions[request["target"]["member"]]
        outer, self._context["retcode"] = self._context.get("retcode", 0), 0
        try:
            value = invoke(function, wire.decode(request["args"]), wire.decode(request["kwargs"]))
            return {"value": wire.encode(value), "retcode": int(self._context.get("retcode") or 0)}
        finally:
            # The function that is waiting for this one may have a status of its own.
            self._context["retcode"] = self._context.get("retcode") or outer

    def _state(self, request, dunders):
        module = self._module(request)
        functions = module.functions
        if "mod_init" in functions and not module.initialised:
            module.initialised = bool(functions["mod_init"](dunders["__low__"]))
        return wire.encode(invoke(functions[request["target"]["member"]], [], wire.decode(request["kwargs"])))

    def _aggregate(self, request, dunders):
        function = self._module(request).functions["mod_aggregate"]
        return state_run.aggregate(function, wire.decode(request["chunks"]), dunders["__running__"])

    def _engine(self, request, _):
        start = self._module(request).functions["start"]
        engines.run(lambda: invoke(start, [], wire.decode(request["kwargs"])))

    def _plugin(self, request, _):
        function = self._module(request).functions[request["target"]["member"]]
        return data_plugins.call(lambda args, kwargs: invoke(function, args, kwargs), request, self.channel)

    def _jinja(self, request, _):
        target = request["target"]
        self._loader.get(request["folder"], target["path"], target["stem"])
        function = data_plugins.jinja_function(request["kind"], target["member"], target["path"])
        return wire.encode(function(*wire.decode(request["args"]), **wire.decode(request["kwargs"])))

    def _render(self, request, dunders):
        source, file = request["source"], request["file"]
        scope = {name: dunders["__{}__".format(name)] for name in ("salt", "grains", "pillar", "opts")}
        scope.update(wire.decode(request["variables"]), __name__="saltpan_rendered", __file__=file, **dunders)
        # With no modification time, tracebacks take the lines from here instead of looking for the file.
        linecache.cache[file] = (len(source), None, source.splitlines(True), file)
        exec(compile(source, file, "exec"), scope)
        if not callable(scope.get("run")):
            raise NameError("{} defines no run() function".format(file))
        return wire.encode(scope["run"]())


def invoke(function, args, kwargs):
    """Tells arguments that do not fit from a TypeError inside the function."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        raise BadArguments(str(error)) from None
    return function(*args, **kwargs)


def extend_logging():
    """Gives every logger the levels and keywords that Salt's have."""
    plain = logging.Logger._log

    def log(self, level, message, args, exc_info_on_loglevel=None, once=False, **kwargs):
        wanted = LOG_LEVELS.get(exc_info_on_loglevel, exc_info_on_loglevel)
        if isinstance(wanted, int) and self.isEnabledFor(wanted):
            kwargs["exc_info"] = True
        plain(self, level, message, args, **kwargs)

    logging.Logger._log = log
    for name, level in (("trace", 5), ("garbage", 1), ("profile", 15)):
        setattr(logging.Logger, name, lambda self, *args, _level=level, **kwargs: self.log(_level, *args, **kwargs))


def exit_with_parent(parent):
    """A module that hangs would not notice that the channel has closed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)


def serve(descriptor):
    threading.Thread(target=exit_with_parent, args=(os.getppid(),), daemon=True).start()
    salt_package.provide()
    extend_logging()
    server = Server(descriptor)
    logging.getLogger().addHandler(LogForwarder(server.channel))
    server.channel.serve()
