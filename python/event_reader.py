"""Says who is at the other end of the Unix socket on descriptor 3, which Node cannot find out.

It prints the peer's user ID and then `length`, if the peer's Salt reads a length before each event, or else `plain`.
A listener writes nothing, and no stream suits both kinds, so the only witness is the Salt that its process has loaded.
"""

from __future__ import annotations

import glob
import os
import socket
import struct

LONGEST_READ = 4 * 1024 * 1024


def read(path: str) -> str:
    """A pipe in the place of a file must not hold this program up."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return os.fsdecode(file.read(LONGEST_READ) or b"")
    except OSError:
        return ""


def package_folders(pid: int) -> list[str]:
    """Salt lies beside the compiled packages that it loads. Another user's process shows only its command line."""
    mapped = (line[line.index("/") :] for line in read(f"/proc/{pid}/maps").splitlines() if "-packages/" in line)
    folders = [path[: path.rindex("-packages/")] + "-packages" for path in mapped]
    interpreter = read(f"/proc/{pid}/cmdline").replace("\0", " ").partition(" ")[0]
    if os.path.isabs(interpreter):
        prefix = glob.escape(os.path.dirname(os.path.dirname(interpreter)))
        folders += sorted(glob.glob(f"{prefix}/lib*/python3*/*-packages"))
    return list(dict.fromkeys(folders))


def reads_length(pid: int) -> bool:
    for folder in package_folders(pid):
        events = read(f"{folder}/salt/utils/event.py")
        if events:
            # Both are needed: 3007 has the length, but no longer reads events that way.
            return "IPCMessageSubscriber" in events and "read_bytes(4)" in read(f"{folder}/salt/transport/ipc.py")
    return False


def main() -> None:
    layout = struct.Struct("iII")
    pid, uid, gid = layout.unpack(
        socket.socket(fileno=3).getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, layout.size)
    )
    if os.geteuid() == 0 and uid != 0:
        # The peer chooses the paths that are read. The real ID stays, or the peer could stop this program with a
        # signal, and so hold up every other listener.
        os.setgroups([])
        os.setegid(gid)
        os.seteuid(uid)
    print(uid, "length" if reads_length(pid) else "plain")


if __name__ == "__main__":
    main()
