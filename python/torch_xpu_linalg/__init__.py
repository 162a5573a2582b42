"""Native, fast ``torch.linalg.qr`` and its family on Intel and NVIDIA GPUs.

Importing the package enables it for the GPUs present.
"""

from . import _autograd, _control, cuda, xpu
from ._control import Call, disable, disabled, trace, use_backend
from ._qr import qr
from ._qr_many import qr_many
from ._tsqr import tsqr
from .xpu import emulate_xpu, host_device

__all__ = [
    "Call",
    "disable",
    "disabled",
    "emulate_xpu",
    "enable",
    "host_device",
    "qr",
    "qr_many",
    "trace",
    "tsqr",
    "use_backend",
]


def enable() -> None:
    """Put our kernels under PyTorch's ops, for the GPUs present."""
    cuda.install()
    xpu.install()
    _autograd.install("CUDA")
    _autograd.install("XPU")
    _control.update(enabled=True)


enable()
