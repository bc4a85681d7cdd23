"""Exceptions as they cross the channel."""
import importlib
import os
import traceback

HELPER_FOLDER = os.path.dirname(__file__)


class BadArguments(TypeError):
    """A call does not fit the function's signature."""


def from_failure(kind, message):
    # Looked up now, so that it is the class that modules catch: Salt's own if that is installed.
    exceptions = importlib.import_module("salt.exceptions")
    return (exceptions.SaltInvocationError if kind == "arguments" else exceptions.CommandExecutionError)(message)


def to_failure(error):
    ancestors = {cls.__name__ for cls in type(error).__mro__ if cls.__module__ == "salt.exceptions"}
    if isinstance(error, BadArguments) or "SaltInvocationError" in ancestors:
        return {"kind": "arguments", "message": str(error)}
    if "SaltException" in ancestors:
        return {"kind": "command", "message": str(error)}
    return {"kind": "exception", "message": describe(error)}


def describe(error):
    """The traceback, without the helper's own frames."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((HELPER_FOLDER, "<frozen importlib"))
    ]
    lines = ["Traceback (most recent call last):\n"] + traceback.format_list(frames) if frames else []
    return "".join(lines + traceback.format_exception_only(type(error), error)).rstrip()
