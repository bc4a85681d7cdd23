"""`salt.exceptions` for a Python that does not have Salt's package."""
import importlib.machinery
import importlib.util
import sys

# Each class's name, under its parent's.
EXCEPTIONS = {
    "SaltException": """
        AuthenticationError AuthorizationError CommandExecutionError CommandNotFoundError FileLockError
        FileserverConfigError LoaderError MinionError NotImplemented PkgParseError PublishError SaltCacheError
        SaltClientError SaltClientTimeout SaltConfigurationError SaltDaemonNotRunning SaltDeserializationError
        SaltInvocationError SaltMasterError SaltNoMinionsFound SaltRenderError SaltReqTimeoutError SaltRunnerError
        SaltValidationError SaltWheelError TemplateError TimedProcTimeoutError TimeoutError
    """,
    "CommandExecutionError": "ArgumentValueError CheckError InvalidConfigError InvalidEntityError",
}


class SaltException(Exception):
    __module__ = "salt.exceptions"

    def __init__(self, message="", *_, info=None, **__):
        self.error, self.info = str(message), info
        self.message = self.strerror = with_info(self.error, info)
        rest = {key: value for key, value in info.items() if key != "changes"} if isinstance(info, dict) else info
        self.strerror_without_changes = with_info(self.error, rest)
        super().__init__(self.strerror)


def with_info(message, info):
    if not info:
        return message
    stop = "" if message.endswith((".", "?", "!")) else "."
    return "{}{} Additional info follows:\n\n{}".format(message, stop, "\n".join(outline(info, "")))


def outline(data, indent):
    """The lines of the data, as the `nested` outputter lays them out."""
    if isinstance(data, dict):
        lines = [indent + "-" * 10] if indent else []
        for key in sorted(data, key=str):
            lines += ["{}{}:".format(indent, key)] + outline(data[key], indent + "    ")
        return lines
    if isinstance(data, (list, tuple)):
        return ["{}- {}".format(indent, item) for item in data]
    return [indent + line for line in str(data).splitlines()]


class StandIn:
    """Finds and loads `salt` and `salt.exceptions`, and explains why there is nothing else."""

    def find_spec(self, name, path=None, target=None):
        if name in ("salt", "salt.exceptions"):
            return importlib.machinery.ModuleSpec(name, self, is_package=name == "salt")
        if name.startswith("salt."):
            raise missing(name)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        if module.__name__ == "salt":
            return
        module.SaltException = SaltException
        for parent, names in EXCEPTIONS.items():
            for name in names.split():
                bases = (getattr(module, parent),) + ((TypeError,) if name == "SaltInvocationError" else ())
                setattr(module, name, type(name, bases, {"__module__": module.__name__}))


def missing(name):
    advice = "Only salt.exceptions, salt.client, salt.runner and salt.wheel are provided; the rest needs Salt's Python package in " + sys.executable
    return ModuleNotFoundError("No module named '{}'. {}".format(name, advice), name=name)


def provide():
    # A bare folder called `salt` on the path is no package.
    spec = importlib.util.find_spec("salt")
    if spec is None or spec.origin in (None, "namespace"):
        sys.meta_path.insert(0, StandIn())
