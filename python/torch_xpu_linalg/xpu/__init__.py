"""The XPU half: finds the oneAPI runtime, then builds, loads and switches the native library.

Importing this is cheap. The modules that do the work are imported when they are needed.
"""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch

from . import _library
from ._paths import SetupError, cache_directory

__all__ = [
    "SetupError",
    "build",
    "cache_directory",
    "cpu_fallbacks",
    "describe",
    "displaced",
    "emulate_xpu",
    "host_device",
    "host_started",
    "install",
    "prepare_runtime",
    "registered_overloads",
]

_install_error: str | None = None


def _has_xpu() -> bool:
    if not torch.xpu._is_compiled():
        return False
    # Counting devices starts SYCL, after which the host device's driver could not be added.
    prepare_runtime()
    return torch.xpu.device_count() > 0


def _may_have_xpu() -> bool:
    """Without asking SYCL, after which a forked child could not use the GPU."""
    if not torch.xpu._is_compiled():
        return False
    prepare_runtime()
    return any(Path("/dev/dri").glob("renderD*")) or Path("/dev/dxg").exists()  # the latter on WSL


def install() -> None:
    """Serve the Intel GPUs, if there are any, and take back what another library displaced.

    On failure, warn once and leave PyTorch as it is.
    """
    global _install_error
    try:
        if _install_error is None and _may_have_xpu():
            with _library.load_lock:
                if "xpu" not in _library.loaded:
                    _library.activate("xpu", _library.open_library("xpu"))
        _library.take_back()
    except Exception as error:
        _install_error = str(error)
        warnings.warn(f"torch-xpu-linalg is leaving XPU to stock PyTorch. {error}", stacklevel=2)


def build(target: str | None = None) -> Path:
    """Build the native library unless it is cached, and return its path.

    ``target`` is ``"xpu"`` or ``"host"``. It defaults to ``"xpu"`` under an XPU build of torch,
    with or without a GPU, so that an image can be prepared on any machine.
    """
    from . import _build

    return _build.ensure_built(_build.recipe_for(target or _default_target()))


def _default_target() -> str:
    return "xpu" if torch.xpu._is_compiled() else "host"


def prepare_runtime() -> None:
    """Make the host device visible to SYCL. Call this before importing dpctl."""
    from . import _toolchain

    _toolchain.prepare_runtime()


def host_device() -> torch.device:
    """Start the host device, which runs the XPU half on the CPU's SYCL runtime, and return it."""
    from . import _host

    return _host.start()


def host_started() -> bool:
    return "host" in _library.loaded


def emulate_xpu() -> AbstractContextManager[None]:
    """In this thread, let ``"xpu"`` mean the host device. Does nothing where a real XPU exists."""
    if _has_xpu():
        return nullcontext()

    from . import _emulate

    return _emulate.redirect_xpu()


def cpu_fallbacks() -> AbstractContextManager[list[str]]:
    """Collect the overloads, such as ``"triu.out"``, that take the host device's CPU fallback."""
    from . import _host

    return _host.watch_fallbacks()


def _lines(function: str) -> list[str]:
    libraries = list(_library.loaded.values())
    return [line for library in libraries for line in library.text(function).splitlines()]


def registered_overloads() -> set[str]:
    """The overloads that the loaded library serves while the plugin is enabled."""
    return set(_lines("txl_overloads"))


def displaced() -> set[str]:
    """The overloads and stubs that another library has taken. ``enable()`` takes them back."""
    return set(_lines("txl_displaced"))


def describe() -> dict[str, str]:
    """Rows for ``doctor``. This builds nothing and starts no device."""
    from . import _build, _toolchain

    wheels = {"SYCL runtime": "intel-sycl-rt", "oneMKL": "onemkl-sycl-lapack", "oneDNN": "onednn"}
    rows = {
        label: _toolchain.installed_version(wheel) or "missing" for label, wheel in wheels.items()
    }
    try:
        rows["compiler"] = _toolchain.find_compiler()
    except SetupError as error:
        rows["compiler"] = str(error)
    for target, library in _library.loaded.items():
        rows[f"{target} library"] = f"loaded from {library.path}"
    if not _library.loaded:
        label = f"{_default_target()} library"
        try:
            path = _build.cached_library(_build.recipe_for(_default_target()))
            rows[label] = _install_error or (f"built at {path}" if path else "not built yet")
        except (SetupError, OSError) as error:
            rows[label] = str(error)
    rows.update(line.partition("\t")[::2] for line in _lines("txl_describe"))
    if taken := displaced():
        rows["displaced"] = f"{', '.join(sorted(taken))}: call enable() to take them back"
    return rows
