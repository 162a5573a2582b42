"""Compiled kernels, kept on disk so that a warm process never imports Triton.

Triton has a cache too, but reaching it takes a second: for its import, and its hash of itself.
"""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._core import paths
from .._core.faults import KernelFault, warn_once
from . import triton_version
from .driver import Binary
from .schedule import Variant

_PATIENCE = 60  # seconds to wait for another process that is compiling the same kernel


class Target(NamedTuple):
    capability: int  # 90 for sm_90
    gluon: bool


# Why each kernel failed to compile, so that none is tried twice in a process.
_faults: dict[tuple[Variant, Target], str] = {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


@cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    sources = sorted(package.glob("cuda/**/*.py")) + sorted(package.glob("ops/*/cuda/**/*.py"))
    return _digest(b"\0".join(source.read_bytes() for source in sources))


def directory() -> Path:
    """Where the kernels of these sources and this Triton are."""
    return paths.cache_directory() / "cuda" / f"triton-{triton_version()}-{_sources_digest()}"


def path_of(variant: Variant, target: Target) -> Path:
    if variant.source:
        return variant.source.path_of(variant, target.capability)
    settings = _digest(repr((variant, target)).encode())
    return directory() / f"{variant.kernel}-sm_{target.capability}-{settings}"


def _read(path: Path) -> Binary | None:
    """None also for a damaged file, which could crash the driver."""
    try:
        digest, _, contents = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if digest != _digest(contents).encode():
        return None
    header, _, image = contents.partition(b"\n")
    return Binary(image, *json.loads(header))


def _write(path: Path, binary: Binary) -> None:
    contents = json.dumps(binary[1:]).encode() + b"\n" + binary.image
    draft = Path(f"{path}.{os.getpid()}-{threading.get_ident()}")
    try:
        draft.write_bytes(_digest(contents).encode() + b"\n" + contents)
        draft.replace(path)
    except OSError:
        warn_once(
            f"can't keep compiled kernels in {paths.cache_directory()}, so each process will "
            "start slowly. Point TORCH_XPU_LINALG_CACHE at a writable directory."
        )


@contextmanager
def taking_turns(path: Path) -> Iterator[None]:
    """Let one process make a file while the others wait. Without the lock, they all make it."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock", timeout=_PATIENCE))
        yield


def _explain(error: BaseException) -> str:
    """The cause and the fix. It names no kernel, so that a cause they share warns once."""
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, OSError) and error.errno and "ptxas" not in str(error):
        return (
            f"Triton can't write its cache or temporary files ({error.strerror}). "
            "Point TRITON_CACHE_DIR and TMPDIR at writable directories."
        )
    # Triton's own errors begin with an excerpt of the kernel.
    message = getattr(error, "error_message", None) or str(error)
    cause = f"{type(error).__name__}: {message.strip()}".splitlines()[0]
    if "ptxas" in str(error).lower():
        return f"Triton's ptxas failed ({cause}). Reinstall Triton, or set TRITON_PTXAS_PATH."
    if os.environ.get("TRITON_INTERPRET", "0") not in ("", "0"):
        return "Triton compiles nothing while TRITON_INTERPRET is set. Unset it."
    return (
        f"Triton {triton_version()} failed to compile a kernel ({cause}). "
        "Install the Triton that torch pins, or a newer torch-xpu-linalg."
    )


def _compile(variant: Variant, target: Target) -> Binary:
    if (variant, target) in _faults:
        raise KernelFault(_faults[variant, target])
    try:
        from . import compiler

        return compiler.build(variant, target)
    except Exception as error:
        _faults[variant, target] = _explain(error)
        raise KernelFault(_faults[variant, target]) from error


def fetch(variant: Variant, target: Target) -> Binary:
    """From the disk, or else from the compiler. It needs no GPU."""
    if variant.source:
        return variant.source.binary(variant, target.capability)
    return kept(path_of(variant, target), lambda: _compile(variant, target))


def nvrtc_path(label: str, *inputs: object) -> Path:
    return paths.cache_directory() / "cuda" / "nvrtc" / f"{label}-{_digest(repr(inputs).encode())}"


def kept(path: Path, build: Callable[[], Binary]) -> Binary:
    if binary := _read(path):
        return binary
    with taking_turns(path):
        if not (binary := _read(path)):
            binary = build()
            _write(path, binary)
    return binary
