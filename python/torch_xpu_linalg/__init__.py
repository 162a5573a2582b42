"""Native, fast ``torch.linalg.qr`` and its family on Intel and NVIDIA GPUs.

Importing the package enables it for the GPUs present.
"""

from . import _control
from ._control import Call, disable, disabled, trace, use_backend

__all__ = ["Call", "disable", "disabled", "enable", "trace", "use_backend"]


def enable() -> None:
    """Put our kernels under PyTorch's ops, for the GPUs present."""
    _control.update(enabled=True)


enable()
