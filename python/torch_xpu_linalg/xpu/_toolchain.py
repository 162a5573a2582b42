"""Finds the torch and the oneAPI runtime to build against, and checks that they fit together."""

import json
import os
import re
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import torch

from ._paths import SetupError, source_root
from ._relocate import without_spaces

# In link order, each with the wheel that holds it.
_LIBRARIES = {
    "mkl_sycl_lapack": "onemkl-sycl-lapack",
    "mkl_sycl_blas": "onemkl-sycl-blas",
    "mkl_intel_ilp64": "mkl",
    "mkl_tbb_thread": "mkl",
    "mkl_core": "mkl",
    "tbb": "tbb",
    "sycl": "intel-sycl-rt",
}
_HEADERS = {
    "sycl/sycl.hpp": "intel-sycl-rt",
    "oneapi/mkl/lapack.hpp": "onemkl-sycl-include",
    "mkl_version.h": "mkl-include",
}
_ONEMKL_WHEELS = (
    "onemkl-sycl-lapack",
    "onemkl-sycl-blas",
    "mkl",
    "onemkl-sycl-include",
    "mkl-include",
    "mkl-devel-dpcpp",
)
_ONEDNN_WHEELS = ("onednn", "onednn-devel")


@dataclass(frozen=True)
class Runtime:
    """The oneAPI wheels of this environment."""

    prefix: Path
    versions: dict[str, str]
    libraries: list[Path]
    has_onednn: bool


def installed_version(wheel: str) -> str | None:
    try:
        return metadata.version(wheel)
    except metadata.PackageNotFoundError:
        return None


def _library_directory(wheel: str, library: str) -> Path | None:
    """Where one of Intel's wheels has put a library: outside site-packages, in the prefix."""
    try:
        distribution = metadata.distribution(wheel)
    except metadata.PackageNotFoundError:
        return None
    # Parsing all of `distribution.files` would take longer than the rest of our import.
    entry = re.search(
        rf"^(.*)/{library}\.so[.\d]*,", distribution.read_text("RECORD") or "", re.MULTILINE
    )
    if entry is None:
        return Path(sys.prefix) / "lib"
    return Path(os.path.normpath(str(distribution.locate_file(entry[1]))))


def prepare_runtime() -> None:
    """Show OpenCL the CPU runtime's wheel, whose own ICD file names a wrong path.

    This has no effect once something, such as dpctl, has started the SYCL runtime.
    """
    directory = _library_directory("intel-opencl-rt", "libintelocl")
    if directory is not None and (directory / "libintelocl.so").exists():
        drivers = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(":") if name]
        ours = str(without_spaces(directory / "libintelocl.so"))
        os.environ["OCL_ICD_FILENAMES"] = ":".join(drivers if ours in drivers else [*drivers, ours])


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _pinned_release() -> str | None:
    """The oneAPI release that this torch links, if it links one and we know which."""
    pins = json.loads((source_root() / "third_party" / "oneapi.json").read_text())
    return pins.get(_release(torch.__version__)) if torch.xpu._is_compiled() else None


def _install_hint(wheel: str) -> str:
    runtime = installed_version("intel-sycl-rt")
    if runtime is None:
        return "Install the runtime with `pip install 'torch-xpu-linalg[xpu]'`."
    if wheel == "onemkl-sycl-include" and _release(runtime) == "2025.1":
        wheel = "mkl-devel-dpcpp"  # the headers had no wheel of their own yet
    requirement = wheel if wheel == "tbb" else f"{wheel}=={_release(runtime)}.*"
    return f"Install it with `pip install '{requirement}'`."


def _check_versions(versions: dict[str, str]) -> None:
    runtime = versions["intel-sycl-rt"]
    pin = _pinned_release()
    if pin is not None and not f"{runtime}.".startswith(f"{pin}."):
        raise SetupError(
            f"torch {torch.__version__} needs the oneAPI {pin} runtime, but intel-sycl-rt is "
            f"{runtime}. Reinstall torch, which pins the right one."
        )
    for wheel in _ONEMKL_WHEELS:
        if wheel in versions and _release(versions[wheel]) != _release(runtime):
            raise SetupError(
                f"{wheel} {versions[wheel]} doesn't match the runtime, intel-sycl-rt {runtime}. "
                + _install_hint(wheel)
            )


def _newest_library(prefix: Path, name: str) -> Path | None:
    """The wheels hold no unversioned names, so find ``libNAME.so.N``."""
    found = (prefix / "lib").glob(f"lib{name}.so.*")
    numbered = {int(path.suffix[1:]): path for path in found if path.stem == f"lib{name}.so"}
    return numbered[max(numbered)] if numbered else None


def find_runtime(target: str) -> Runtime:
    directory = _library_directory("intel-sycl-rt", "libsycl")
    if directory is None:
        raise SetupError(f"The SYCL runtime is missing. {_install_hint('intel-sycl-rt')}")
    if target == "host" and installed_version("intel-opencl-rt") is None:
        raise SetupError(
            "The host device runs on intel-opencl-rt, which is missing. "
            + _install_hint("intel-opencl-rt")
        )
    prefix = directory.parent
    wheels = ("intel-sycl-rt", *_ONEMKL_WHEELS, *_ONEDNN_WHEELS)
    versions = {wheel: version for wheel in wheels if (version := installed_version(wheel))}
    _check_versions(versions)

    for header, wheel in _HEADERS.items():
        if not (prefix / "include" / header).is_file():
            raise SetupError(
                f"The header {header} of {wheel} is not in {prefix / 'include'}. "
                + _install_hint(wheel)
            )
    libraries = []
    for name, wheel in _LIBRARIES.items():
        library = _newest_library(prefix, name)
        if library is None:
            raise SetupError(
                f"The library lib{name} of {wheel} is not in {prefix / 'lib'}. "
                + _install_hint(wheel)
            )
        libraries.append(library)

    # oneDNN is optional, so one from another release is passed over, and QR still builds.
    onednn = _newest_library(prefix, "dnnl")
    releases = {_release(versions.get(wheel, "")) for wheel in ("intel-sycl-rt", *_ONEDNN_WHEELS)}
    if onednn is None or len(releases) > 1:
        return Runtime(prefix, versions, libraries, has_onednn=False)
    return Runtime(prefix, versions, [*libraries, onednn], has_onednn=True)


def find_program(name: str) -> str | None:
    """Look in this environment first, which need not be activated."""
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def find_compiler() -> str:
    wanted = os.environ.get("CXX")
    compiler = shutil.which(wanted) if wanted else shutil.which("g++") or shutil.which("c++")
    if compiler is None:
        cause = f"CXX names {wanted!r}, which is not a program" if wanted else "g++ is not on PATH"
        raise SetupError(
            f"No C++ compiler: {cause}. Install g++ 11 or later (`apt install g++`), or point CXX "
            "at a C++20 compiler."
        )
    return compiler
