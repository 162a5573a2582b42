"""The tuning file: the crossovers between our SYCL kernels and oneMKL that ``tune`` measured."""

import ctypes
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from . import _toolchain
from ._paths import cache_directory

if TYPE_CHECKING:
    from ._library import Library

# Raise it when the layout or the meaning of a regime changes, or when the kernels' speed does.
VERSION = 1

OPS = ("geqrf", "orgqr", "ormqr")
DTYPES = ("float32", "float64", "complex64", "complex128")
REGIMES = ("tiny", "small", "tall", "medium")
_UNBOUNDED = 2**63 - 1


@dataclass(frozen=True)
class Route:
    """Our kernels take the calls of this op, dtype and regime that are within both bounds."""

    op: str
    dtype: str
    regime: str
    min_batch: int
    max_reflectors: int | None  # None for any number, 0 for oneMKL throughout

    def __post_init__(self) -> None:
        if self.op not in OPS or self.dtype not in DTYPES or self.regime not in REGIMES:
            raise ValueError(f"there is no route {self.op}/{self.dtype}/{self.regime}")
        for bound in (self.min_batch, 0 if self.max_reflectors is None else self.max_reflectors):
            if type(bound) is not int or not 0 <= bound <= _UNBOUNDED:
                raise ValueError(f"{bound!r} is not a count")


def path_for(target: str) -> Path:
    return cache_directory() / f"tuning-{target}.json"


def _stamp() -> dict[str, object]:
    """What must be unchanged for the timings to hold, besides the device."""
    return {"version": VERSION, "onemkl": _toolchain.installed_version("onemkl-sycl-lapack")}


def read(path: Path) -> tuple[str, list[Route]]:
    """The device's name and its routes. Raises ``OSError``, or ``ValueError`` with the cause."""
    try:
        contents = json.loads(path.read_bytes())
        for key, ours in _stamp().items():
            if contents[key] != ours:
                raise ValueError(f"its {key} is {contents[key]!r}, and ours is {ours!r}")
        if not isinstance(contents["device"], str):
            raise ValueError("it names no device")
        return contents["device"], [Route(**route) for route in contents["routes"]]
    except (KeyError, TypeError, RecursionError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def write(path: Path, device: str, routes: Sequence[Route]) -> None:
    """Replace the file in one step, so that another process never reads half of it."""
    contents = {**_stamp(), "device": device, "routes": [asdict(route) for route in routes]}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_text(json.dumps(contents, indent=1) + "\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(target: str, library: "Library") -> None:
    """Give the library the file's routes, or none. It checks the device when it first routes."""
    path = path_for(target)
    device, routes = "", list[Route]()
    try:
        device, routes = read(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        warnings.warn(
            f"Ignoring {path}: {error}. Run `python -m torch_xpu_linalg tune` again, or delete it.",
            stacklevel=2,
        )
    library.call("txl_reset_tuning", os.fsencode(path), device.encode(errors="replace"))
    for route in routes:
        most = _UNBOUNDED if route.max_reflectors is None else route.max_reflectors
        names = (name.encode() for name in (route.op, route.dtype, route.regime))
        library.call("txl_add_tuned_route", *names, *map(ctypes.c_int64, (route.min_batch, most)))
