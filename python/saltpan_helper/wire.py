"""Values as JSON, with a tag for each type that JSON would lose. src/custom/python/wire.ts is its mirror."""
import base64
import datetime
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set

LARGEST_EXACT_INTEGER = 2**53 - 1
DATETIME_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def encode(value):
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) <= LARGEST_EXACT_INTEGER else {"int": str(int(value))}
    if isinstance(value, float):
        return {"float": repr(float(value))}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": base64.b64encode(value).decode("ascii")}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, (Sequence, MappingView, Iterator)):
        return [encode(item) for item in value]
    if isinstance(value, Set):
        return {"set": [encode(item) for item in value]}
    if isinstance(value, datetime.datetime) and value.tzinfo is None:
        return {"datetime": {field: getattr(value, field) for field in DATETIME_FIELDS}}
    # The work is done by now, so an odd object in its result must not turn it into a failure.
    return str(value)


def decode(wire):
    if isinstance(wire, list):
        return [decode(item) for item in wire]
    if not isinstance(wire, dict):
        return wire
    ((tag, body),) = wire.items()
    return DECODERS[tag](body)


DECODERS = {
    "dict": lambda pairs: {decode(key): decode(item) for key, item in pairs},
    "tuple": lambda items: tuple(decode(items)),
    "set": lambda items: set(decode(items)),
    "float": float,
    "int": int,
    "bytes": base64.b64decode,
    "datetime": lambda fields: datetime.datetime(**fields),
}
