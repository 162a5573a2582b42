"""Whether kernels are compiled as Gluon, with chosen register layouts, or as plain Triton.

Gluon is experimental, so a Triton newer than we know must first pass a self-test. That runs in a
process of its own, where a kernel that crashes or hangs, or a graph capture of ours, does no harm.
"""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache

import torch

from .._core import control
from .._core.faults import announcing_stall, warn_once
from . import device_obstacle, triton_release, triton_version
from .workers import python_command

NEWEST_KNOWN = (3, 9)
SWITCH = "TORCH_XPU_LINALG_GLUON"  # 1 or 0 overrules the self-test

# A tiny tile, a Gram panel where the card has those, and a panel in registers.
_INPUTS = ((3, 14, 7), torch.float32), ((1500, 20), torch.float32), ((4500, 20), torch.float64)
_TIME_LIMIT = 120  # seconds
_PASSED, _FAILED = "passed", "failed"


def is_expected() -> bool:
    """What to compile for a GPU that isn't here to be tested."""
    return os.environ.get(SWITCH) != "0"


@cache
def is_usable(index: int) -> bool:
    chosen = os.environ.get(SWITCH) in ("0", "1")
    if chosen or triton_release() <= NEWEST_KNOWN or device_obstacle(index):
        return is_expected()
    if _verdict(index) == _PASSED:
        return True
    warn_once(
        f"leaves most factorisations to stock: Triton {triton_version()} failed the self-test of "
        "our Gluon kernels. Install a newer torch-xpu-linalg, or an older Triton."
    )
    return False


def _verdict(index: int) -> str:
    from . import binaries

    major, minor = torch.cuda.get_device_capability(index)
    path = binaries.directory() / f"gluon-sm_{major}{minor}"
    with announcing_stall("testing a new Triton"), binaries.taking_turns(path):
        with suppress(OSError):
            return path.read_text()
        verdict = _run_self_test(index)
        if verdict in (_PASSED, _FAILED):  # and not, say, a GPU too full for another process
            with suppress(OSError):
                path.write_text(verdict)
        return verdict


def _run_self_test(index: int) -> str:
    try:
        child = subprocess.run(
            python_command(self_test, f"cuda:{index}"),
            env=os.environ | {SWITCH: "1", "TORCH_XPU_LINALG_DISABLE": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        return _FAILED
    except OSError:
        return ""
    return child.stdout.strip().rpartition("\n")[2]


def factors_correctly(a: torch.Tensor) -> bool:
    with control.use_backend("triton"):
        q, r = (x.cpu().double() for x in torch.linalg.qr(a))
    errors = q @ r.triu() - a.cpu(), q.mT @ q - torch.eye(q.shape[-1])
    return all(error.abs().max() < 1e-4 for error in errors)  # rounding gives about 1e-6


def self_test(device: str) -> None:
    """Print the verdict."""
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=dtype).to(device) for shape, dtype in _INPUTS]
    try:
        passed = all(map(factors_correctly, inputs))
    except RuntimeError as error:
        if re.search("out.of.memory|can't write", str(error), re.IGNORECASE):
            raise  # which says nothing about Triton
        passed = False
    print(_PASSED if passed else _FAILED)
