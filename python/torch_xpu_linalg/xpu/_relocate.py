"""Gives Intel's OpenCL CPU runtime a path with no space in it.

It finds its other files through its own line in /proc/self/maps, which it cuts at the first space.
That line has symbolic links resolved, so the library itself takes a hard link or a copy.
"""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def without_spaces(library: Path) -> Path:
    """``library``, or its twin among links to its neighbours, for as long as the process lives."""
    if " " not in str(library.resolve()):
        return library
    folder = Path(tempfile.mkdtemp(prefix="torch_xpu_linalg-"))
    atexit.register(_remove, folder, os.getpid())
    for neighbour in library.parent.iterdir():
        if neighbour != library:
            (folder / neighbour.name).symlink_to(neighbour)
    twin = folder / library.name
    try:
        os.link(library.resolve(), twin)
    except OSError:  # another file system
        shutil.copy(library, twin)
    return twin


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        shutil.rmtree(folder, ignore_errors=True)
