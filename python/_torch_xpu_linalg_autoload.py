"""The ``torch.backends`` entry point, which every ``import torch`` calls.

It is outside the package, because importing the package is what enables the plugin.
"""

import os
import sys


def autoload() -> None:
    """Enable the plugin if asked to. An exception here would make torch itself unimportable."""
    if os.environ.get("TORCH_XPU_LINALG_AUTOLOAD") != "1":
        return
    try:
        import torch_xpu_linalg  # noqa: F401
    except Exception as error:
        # Not a warning, which -W error would turn back into an exception.
        print(f"torch-xpu-linalg: autoload failed: {error!r}", file=sys.stderr)
