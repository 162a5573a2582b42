"""The table of ops, ``yaml/ops.yaml``."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
import yaml


@dataclass(frozen=True)
class Op:
    name: str
    overloads: tuple[str, ...]
    dtypes: tuple[torch.dtype, ...]
    backends: dict[str, list[str]]  # by half: "xpu" or "cuda"


@cache
def read_ops() -> dict[str, Op]:
    package = Path(__file__).parent
    # A wheel carries the table inside the package; a checkout has it at the top.
    root = package / "_native" if (package / "_native").is_dir() else package.parents[1]
    table = yaml.safe_load((root / "yaml" / "ops.yaml").read_text(encoding="utf-8"))
    return {
        name: Op(
            name,
            tuple(entry["overloads"]),
            tuple(getattr(torch, dtype) for dtype in entry["dtypes"]),
            entry["backends"],
        )
        for name, entry in table.items()
    }


def half_of(device: torch.device) -> str:
    """The half that serves a device. The host device belongs to the XPU half."""
    return "cuda" if device.type == "cuda" else "xpu"
