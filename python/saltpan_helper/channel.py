"""JSON lines to and from Saltpan. Requests nest in both directions."""
import json
import logging
import os
import re
import sys
import threading

from . import errors

LONGEST_MESSAGE = 128 * 1024 * 1024


class Channel:
    def __init__(self, descriptor, handle):
        os.set_inheritable(descriptor, False)
        os.set_blocking(descriptor, True)
        self._reader = open(descriptor, "rb", closefd=False)
        self._writer = open(descriptor, "wb", closefd=False)
        self._handle = handle
        self._owner = os.getpid()
        self._writing = threading.RLock()
        # A module's threads take turns, since replies carry no IDs.
        self._asking = threading.RLock()
        self._in_call = False

    def serve(self):
        """Answers requests until Saltpan hangs up."""
        for line in self._reader:
            self._answer(json.loads(line.decode("utf-8")), self._handle_outermost)

    def ask(self, **request):
        """Gives Saltpan's answer, and serves the requests that it makes on the way to it."""
        if os.getpid() != self._owner:
            raise errors.from_failure("command", "__salt__ cannot be used in a forked process.")
        with self._asking:
            # Between calls the main thread reads, and would take the reply for a request.
            if not self._in_call:
                raise errors.from_failure("command", "The call that started this thread has returned, so it cannot use __salt__.")
            self.send(request)
            for line in self._reader:
                message = json.loads(line.decode("utf-8"))
                if message["op"] == "return":
                    return message["value"]
                if message["op"] == "raise":
                    raise errors.from_failure(message["kind"], message["message"])
                self._answer(message, self._handle)
        os._exit(1)

    def send(self, message):
        if os.getpid() != self._owner:
            return
        line = json.dumps(message).encode("ascii") + b"\n"
        if len(line) > LONGEST_MESSAGE:
            raise errors.from_failure("command", "The data is larger than 128 MiB, the most that Python may pass.")
        with self._writing:
            self._writer.write(line)
            self._writer.flush()

    def _handle_outermost(self, request):
        self._in_call = True
        try:
            return self._handle(request)
        finally:
            self._in_call = False
            # A thread that has asked gets its reply first. An engine's end must not wait, and no call follows it.
            if request["op"] != "engine":
                with self._asking:
                    pass

    def _answer(self, request, handle):
        try:
            self.send({"op": "return", "value": handle(request)})
        except BaseException as error:  # sys.exit() in a module ends only its call
            self.send(dict(errors.to_failure(error), op="raise"))


class LogForwarder(logging.Handler):
    LEVELS = ((logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info"), (0, "debug"))
    INSTALLED = re.compile(r"/(site-packages|dist-packages|extras-3\.\d+)/")

    def __init__(self, channel):
        super().__init__()
        self._channel = channel

    def emit(self, record):
        # Below warnings, Salt and the libraries that it uses log commands, rendered text and URLs, with their secrets.
        source = getattr(sys.modules.get(record.name), "__file__", None) or ""
        if record.levelno < logging.WARNING and self.INSTALLED.search(source):
            return
        level = next(name for least, name in self.LEVELS if record.levelno >= least)
        try:
            self._channel.send({"op": "log", "level": level, "message": self.format(record)})
        except Exception:
            self.handleError(record)
