"""Prints, as JSON, where this interpreter's Salt keeps each kind of module, and what would change that."""

from __future__ import annotations

import importlib.util
import json
import os
import sys

from saltpan_helper.installed_salt import KINDS, module_folders


def describe_salt() -> dict[str, object] | None:
    # A bare folder called `salt` on the path is no package.
    spec = importlib.util.find_spec("salt")
    if spec is None or spec.origin in (None, "namespace"):
        return None
    version = importlib.import_module("salt.version").__version__
    return {"version": version, "folders": {kind: module_folders({}, kind) for kind in KINDS}}


if __name__ == "__main__":
    del sys.path[0]
    watched = [os.path.abspath(path) for path in (sys.executable, sys.prefix, *sys.path)]
    # An extension may print while it is imported, so the answer is the last line.
    print("\n" + json.dumps({"salt": describe_salt(), "watched": watched}))
