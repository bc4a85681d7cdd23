"""Salt's client classes, for code that Saltpan runs. They need no port, and read no config."""

from __future__ import annotations

import builtins
import importlib
import time
from typing import Any, ClassVar, Dict, Iterable, Iterator, Mapping, Optional

from .orders import Master, exception

Fields = Dict[str, Any]
Replies = Iterator[Optional[Fields]]

LOGIN_FIELDS = ("eauth", "username", "password")
JOB_FIELDS = ("metadata", "ret_config", "ret_kwargs", "module_executors", "executor_opts", "gather_job_timeout")
# The other fields of a low command are the function's keyword arguments.
LOW_FIELDS = ("fun", "arg", "kwarg", "client", "key", "user", "token", *LOGIN_FIELDS)
MOST_UNREAD_JOBS = 64
POLL_SECONDS = 0.2


def current_opts() -> Fields:
    opts: Fields = vars(builtins)["__opts__"]
    return opts


def credentials(fields: Mapping[str, Any]) -> Fields:
    if "token" in fields:
        return {"token": str(fields["token"])}
    return {"login": {name: str(fields.get(name, "")) for name in LOGIN_FIELDS}} if "eauth" in fields else {}


def wire_args(arg: Any, kwarg: Mapping[str, Any] | None) -> list[Any]:
    # A job ID is too large for the integers of the wire format.
    args = [str(item) if isinstance(item, int) and len(str(item)) == 20 else item for item in arg or ()]
    return [*args, {"__kwarg__": True, **kwarg}] if kwarg else args


class Client:
    master: ClassVar[Master]

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Saltpan's {type(self).__name__} has no '{name}'.")

    def destroy(self) -> None:
        """There is no connection to close."""


class LocalClient(Client):
    def __init__(self, c_path: str | None = None, mopts: Fields | None = None, *_: Any, **__: Any) -> None:
        self.opts = mopts or current_opts()
        self._unread: dict[str, Replies] = {}
        self._event: Any = None

    @property
    def event(self) -> Any:
        if self._event is None:
            events = importlib.import_module("salt.utils.event")
            self._event = events.get_event("master", self.opts["sock_dir"], opts=self.opts, listen=False)
        return self._event

    def destroy(self) -> None:
        self._unread.clear()
        if self._event is not None:
            self._event.destroy()
            self._event = None

    def cmd(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        timeout: Any = None,
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        full_return: bool = False,
        kwarg: Fields | None = None,
        **kwargs: Any,
    ) -> Fields:
        return gathered(self._start(tgt, fun, arg, tgt_type, ret, timeout, kwarg, kwargs), full_return, kwargs)

    def cmd_iter(self, *args: Any, **kwargs: Any) -> Iterator[Fields]:
        return (result for result in self.cmd_iter_no_block(*args, **kwargs) if result is not None)

    def cmd_iter_no_block(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        timeout: Any = None,
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Fields | None = None,
        **kwargs: Any,
    ) -> Replies:
        replies = self._start(tgt, fun, arg, tgt_type, ret, timeout, kwarg, kwargs)
        published = publication(replies)
        if not published or kwargs.get("yield_pub_data"):
            yield published
        yield from results(replies, kwargs)

    def cmd_cli(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        timeout: Any = None,
        tgt_type: str = "glob",
        ret: str = "",
        verbose: bool = False,
        kwarg: Fields | None = None,
        **kwargs: Any,
    ) -> Iterator[Fields]:
        return explained(self._start(tgt, fun, arg, tgt_type, ret, timeout, kwarg, kwargs), kwargs)

    def cmd_full_return(self, *args: Any, **kwargs: Any) -> Fields:
        parts = self.cmd_cli(*args, **{**kwargs, "expect_minions": False, "_cmd_meta": True})
        kept = ("ret", "success", "out")
        return {id_: {key: got[key] for key in kept if key in got} for part in parts for id_, got in part.items()}

    def cmd_batch(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Fields | None = None,
        batch: Any = "10%",
        **kwargs: Any,
    ) -> Iterator[Fields]:
        failhard = bool(kwargs.get("failhard", self.opts.get("failhard")))
        settings = {"size": str(batch), "wait": float(kwargs.get("batch_wait") or 0), "failhard": failhard}
        replies = self._start(tgt, fun, arg, tgt_type, ret, kwargs.get("timeout"), kwarg, kwargs, batch=settings)
        for reply in filter(None, replies):
            # As in Salt, a minion that was sent the job and fell silent has an empty result.
            if "id" in reply and not reply.get("absent"):
                result = {"ret": {}, **reply}
                yield as_event(result) if kwargs.get("raw") else {reply["id"]: result["ret"]}

    def cmd_subset(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        tgt_type: str = "glob",
        ret: str = "",
        kwarg: Fields | None = None,
        subset: int = 3,
        cli: bool = False,
        progress: bool = False,
        full_return: bool = False,
        **kwargs: Any,
    ) -> Any:
        settings = {"subset": int(kwargs.get("sub", subset))}
        replies = self._start(tgt, fun, arg, tgt_type, ret, kwargs.get("timeout"), kwarg, kwargs, batch=settings)
        return explained(replies, kwargs) if cli else gathered(replies, full_return, kwargs)

    def cmd_async(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        tgt_type: str = "glob",
        ret: str = "",
        jid: str = "",
        kwarg: Fields | None = None,
        **kwargs: Any,
    ) -> str | int:
        started: str | int = self.run_job(tgt, fun, arg, tgt_type, ret, kwarg=kwarg, **kwargs).get("jid", 0)
        return started

    def run_job(
        self,
        tgt: Any,
        fun: Any,
        arg: Any = (),
        tgt_type: str = "glob",
        ret: str = "",
        timeout: Any = None,
        jid: str = "",
        kwarg: Fields | None = None,
        listen: bool = False,
        **kwargs: Any,
    ) -> Fields:
        # The results of a job that is not followed are read from the store.
        follow = listen and len(self._unread) < MOST_UNREAD_JOBS
        replies = self._start(tgt, fun, arg, tgt_type, ret, timeout, kwarg, kwargs, detach=not follow)
        published = publication(replies)
        if published and follow:
            self._unread[published["jid"]] = replies
        else:
            list(replies)
        return published

    def get_iter_returns(self, jid: str, minions: Any, timeout: Any = None, *_: Any, **kwargs: Any) -> Replies:
        found = results(self._replies_of(jid, minions, timeout), kwargs)
        return (result for result in found if result is not None or not kwargs.get("block", True))

    def get_cli_event_returns(self, jid: str, minions: Any, timeout: Any = None, *_: Any, **kwargs: Any) -> Replies:
        return explained(self._replies_of(jid, minions, timeout), kwargs)

    get_cli_returns = get_event_iter_returns = get_iter_returns

    def get_full_returns(self, jid: str, minions: Any, timeout: Any = None) -> Fields:
        return gathered(
            (reply for reply in self._replies_of(jid, minions, timeout) if reply and "ret" in reply), True, {}
        )

    def get_returns(self, jid: str, minions: Any, timeout: Any = None) -> Fields:
        return {id_: result["ret"] for id_, result in self.get_full_returns(jid, minions, timeout).items()}

    def get_cache_returns(self, jid: str) -> Fields:
        kept = ("ret", "out")
        return {reply["id"]: {key: reply[key] for key in kept if key in reply} for reply in self._stored(jid)}

    def gather_minions(self, tgt: Any, expr_form: str) -> list[str]:
        return list(self.master.query("minions.match", tgt=tgt, tgt_type=expr_form))

    def _get_timeout(self, timeout: Any) -> float:
        try:
            return float(timeout)
        except (TypeError, ValueError):
            return float(self.opts.get("timeout", 5))

    def _start(
        self,
        tgt: Any,
        fun: Any,
        arg: Any,
        tgt_type: str,
        ret: str,
        timeout: Any,
        kwarg: Fields | None,
        kwargs: Fields,
        *,
        batch: Fields | None = None,
        detach: bool = False,
    ) -> Replies:
        if kwargs.get("expr_form", tgt_type) != tgt_type:
            # The target would otherwise be read as a glob.
            raise exception("SaltInvocationError", "Salt no longer reads 'expr_form'. Use 'tgt_type'.")
        extra = {name: kwargs[name] for name in JOB_FIELDS if kwargs.get(name)}
        job = {
            "tgt": tgt if isinstance(tgt, str) or not isinstance(tgt, Iterable) else list(tgt),
            "tgt_type": tgt_type,
            "delimiter": kwargs.get("delimiter"),
            "fun": fun,
            "arg": wire_args(arg, kwarg),
            "timeout": self._get_timeout(timeout),
            "detach": detach,
            "extra": {**extra, "ret": ret} if ret else extra,
        }
        return self.master.follow(job=job, batch=batch, **credentials(kwargs))

    def _replies_of(self, jid: str, minions: Any, timeout: Any) -> Replies:
        if jid in self._unread:
            yield from self._unread.pop(jid)
            return
        wanted, seen = {minions} if isinstance(minions, str) else set(minions), set()
        deadline = time.monotonic() + self._get_timeout(timeout)
        while True:
            for reply in self._stored(jid):
                if reply["id"] not in seen:
                    seen.add(reply["id"])
                    yield reply
            if wanted <= seen or time.monotonic() > deadline:
                break
            yield None
            time.sleep(POLL_SECONDS)
        for id_ in sorted(wanted - seen):
            yield {"id": id_, "jid": jid, "silence": "Minion did not return. [No response]"}

    def _stored(self, jid: str) -> Iterator[Fields]:
        for id_, load in self.master.query("jobs.returns", jid=str(jid)):
            rest = {key: load[key] for key in ("retcode", "success", "out") if key in load}
            yield {"id": id_, "jid": str(jid), "ret": load.get("return"), **rest}


def publication(replies: Replies) -> Fields:
    """It is empty if no minion matched."""
    first = next(reply for reply in replies if reply is not None)
    return first if first["jid"] else {}


def as_event(reply: Fields) -> Fields:
    data = {("return" if key == "ret" else key): value for key, value in reply.items()}
    return {"tag": f"salt/job/{reply['jid']}/ret/{reply['id']}", "data": data}


def as_result(reply: Fields, kwargs: Fields) -> Fields:
    if kwargs.get("raw"):
        return as_event(reply)
    result = {key: reply[key] for key in ("ret", "out", "retcode", "jid") if key in reply}
    return {reply["id"]: {**result, **as_event(reply)["data"]} if kwargs.get("_cmd_meta") else result}


def results(replies: Replies, kwargs: Fields) -> Replies:
    for reply in replies:
        if reply is None:
            yield None
        elif "ret" in reply:
            yield as_result(reply, kwargs)
        elif "silence" in reply and kwargs.get("expect_minions"):
            yield {reply["id"]: {"failed": True}}


def explained(replies: Replies, kwargs: Fields) -> Iterator[Fields]:
    """A minion that gave no result gets the reason in its place."""
    for reply in filter(None, replies):
        if "ret" in reply:
            yield as_result(reply, kwargs)
        elif "silence" in reply and kwargs.get("expect_minions", True):
            yield {reply["id"]: {"out": "no_return", "ret": reply["silence"], "retcode": 1}}


def gathered(replies: Replies, full_return: bool, kwargs: Fields) -> Fields:
    found: Fields = {}
    for reply in filter(None, replies):
        if "ret" in reply:
            found[reply["id"]] = as_result(reply, {})[reply["id"]] if full_return else reply["ret"]
        elif "silence" in reply:
            reason = next(explained(iter([reply]), kwargs), {}).get(reply["id"])
            found[reply["id"]] = False if reason is None else reason if full_return else reason["ret"]
    return found


class MasterCallClient(Client):
    client: ClassVar[str]
    tag_prefix: ClassVar[str]

    def __init__(self, opts: Fields | None = None, *_: Any, **__: Any) -> None:
        self.opts = opts or current_opts()

    def cmd(
        self,
        fun: str,
        arg: Any = None,
        pub_data: Fields | None = None,
        kwarg: Fields | None = None,
        print_event: bool = True,
        full_return: bool = False,
    ) -> Any:
        return self.low(fun, {"arg": arg, "kwarg": kwarg}, full_return=full_return)

    def low(self, fun: str, low: Fields, print_event: bool = True, full_return: bool = False) -> Any:
        result = self._call(fun, low, detach=False)
        data = {"fun": f"{self.client}.{fun}", "jid": result["jid"], "return": result["value"]}
        return {**data, "success": result["success"], "retcode": result["retcode"]} if full_return else data["return"]

    def asynchronous(self, fun: str, low: Fields, *_: Any, **__: Any) -> Fields:
        jid = self._call(fun, low, detach=True)["jid"]
        return {"tag": f"salt/{self.tag_prefix}/{jid}", "jid": jid}

    def cmd_async(self, low: Fields) -> Fields:
        return self.asynchronous(low["fun"], low)

    def _call(self, fun: str, low: Fields, detach: bool) -> Fields:
        own = {name: value for name, value in low.items() if name not in LOW_FIELDS and not name.startswith("__")}
        arg = wire_args(low.get("arg"), {**own, **(low.get("kwarg") or {})})
        call = {"client": self.client, "fun": fun, "arg": arg}
        return self.master.all(call=call, detach=detach, **credentials(low))[0]


class RunnerClient(MasterCallClient):
    client = "runner"
    tag_prefix = "run"

    def cmd_sync(self, low: Fields, timeout: Any = None, full_return: bool = False) -> Any:
        data = self.low(low["fun"], low, full_return=True)
        return {"tag": f"salt/run/{data['jid']}/ret", "data": data} if full_return else data["return"]


class WheelClient(MasterCallClient):
    client = tag_prefix = "wheel"

    def cmd_sync(self, low: Fields, timeout: Any = None, full_return: bool = False) -> Fields:
        data = self.low(low["fun"], low, full_return=True)
        return {"tag": f"salt/wheel/{data['jid']}", "data": data}

    def call_func(self, fun: str, full_return: bool = False, print_event: bool = True, **kwargs: Any) -> Any:
        return self.low(fun, kwargs, full_return=full_return)


class Caller(Client):
    """On a minion it calls the functions of the job that it is in."""

    functions: ClassVar[Mapping[str, Any]]

    def __init__(self, c_path: str | None = None, mopts: Fields | None = None) -> None:
        self.opts = mopts or current_opts()
        if current_opts().get("__role") == "master":
            raise exception("SaltClientError", "On the master, salt.client.Caller needs Salt's Python package.")

    @property
    def sminion(self) -> Caller:
        """Older code reaches `functions` through this."""
        return self

    def cmd(self, fun: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.functions[fun](*args, **kwargs)

    function = cmd
