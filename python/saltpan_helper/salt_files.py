"""Salt's file client, served by Saltpan. Salt's own would sign in to the master a second time."""

from __future__ import annotations

import os
import shutil
from typing import Any, Callable, Mapping

import salt.fileclient
import salt.utils.atomicfile
import salt.utils.url


class FileClient(salt.fileclient.Client):  # type: ignore[misc]
    def __init__(self, opts: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(opts)
        self._functions = functions

    def get_file(
        self,
        path: str,
        dest: str = "",
        makedirs: bool = False,
        saltenv: str = "base",
        gzip: int | None = None,
        cachedir: str | None = None,
    ) -> Any:
        if dest:
            return self._functions["cp.get_file"](path, dest, saltenv, makedirs) or False
        found = self._functions["cp.cache_file"](path, saltenv)
        if not found:
            return False
        # Salt's templates look for an import at its place in the cache, whatever path they are given.
        relative, named = salt.utils.url.parse(path)
        root = os.path.join(self.get_cachedir(cachedir), "files")
        place = os.path.normpath(os.path.join(root, named or saltenv, relative.lstrip("/")))
        if place == found or not place.startswith(os.path.normpath(root) + os.sep):
            return found
        os.makedirs(os.path.dirname(place), mode=0o700, exist_ok=True)
        with open(found, "rb") as source, salt.utils.atomicfile.atomic_open(place, "wb") as copy:
            shutil.copyfileobj(source, copy)
        return place

    def file_list(self, saltenv: str = "base", prefix: str = "") -> Any:
        return self._functions["cp.list_master"](saltenv, prefix)

    def dir_list(self, saltenv: str = "base", prefix: str = "") -> Any:
        return self._functions["cp.list_master_dirs"](saltenv, prefix)

    def symlink_list(self, saltenv: str = "base", prefix: str = "") -> Any:
        return self._functions["cp.list_master_symlinks"](saltenv, prefix)

    def file_list_emptydirs(self, saltenv: str = "base", prefix: str = "") -> list[str]:
        folders = self.dir_list(saltenv, prefix)
        filled = {os.path.dirname(path) for path in (*folders, *self.file_list(saltenv, prefix))}
        return [folder for folder in folders if folder not in filled and folder != "."]

    def list_env(self, saltenv: str = "base") -> Any:
        return self.file_list(saltenv)

    def hash_file(self, path: str, saltenv: str = "base") -> Any:
        return self._functions["cp.hash_file"](path, saltenv)

    def envs(self) -> Any:
        return self._functions["cp.envs"]()

    def destroy(self) -> None:
        """There is no connection to close."""

    def __enter__(self) -> FileClient:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()


def serve_files(functions: Mapping[str, Callable[..., Any]], opts: Mapping[str, Any]) -> FileClient:
    """Makes this the client that Salt's modules get. As in Salt, `salt://` is the state tree in a pillar too."""
    salt.fileclient.get_file_client = lambda opts, *_, **__: FileClient(opts, functions)
    return FileClient(opts, functions)
