"""Plans for cards that need not be present."""

import re
from pathlib import Path

import pytest
import torch

from torch_xpu_linalg.cuda import kernels
from torch_xpu_linalg.cuda.schedule import Device
from torch_xpu_linalg.ops.lstsq.cuda import lapack as lstsq
from torch_xpu_linalg.ops.qr.cuda import kernels as qr_kernels
from torch_xpu_linalg.ops.qr.cuda import lapack
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

# QR's, of Triton and in C++.
KERNELS = {*kernels.__all__, *qr_kernels.__all__} | {
    name
    for file in Path(qr_kernels.__file__).parent.glob("*.cpp")
    for name in re.findall(r"(\w+_kernel)\(", file.read_text())
}
CARDS = {
    "A100": Device(80, 108, 163 << 10, True),
    "RTX4060": Device(89, 24, 99 << 10),
    "H100": Device(90, 132, 227 << 10, True),
    "B200": Device(100, 148, 227 << 10),
}


def slow(*values):
    """A case that repeats what the others cover."""
    return pytest.param(*values, marks=pytest.mark.slow)


def tune(machine, kind, **changes):
    """Plan with some fields of a tuning record changed."""
    machine.pretend(tuning=machine.facts.retuned(kind, **changes).tuning)


def without_pipeline(machine):
    """So that small matrices reach the panels of larger ones."""
    tune(machine, QrTuning, pipelines=tuple(x._replace(tiles=()) for x in QrTuning.pipelines))


def request(op, shape):
    strides = torch.empty(shape, device="meta").stride()
    if op == "geqrf":
        return lapack.geqrf_request(shape, strides)
    if op == "orgqr":
        return lapack.orgqr_request(shape, strides, shape[-1])
    if op in ("ormqr", "lstsq"):
        other = torch.empty((*shape[:-1], 100 if op == "ormqr" else 4), device="meta")
        layouts = (shape, strides), (other.shape, other.stride())
        if op == "lstsq":
            return lstsq.request(*layouts)
        return lapack.ormqr_request(*layouts, True, False)
    return lapack.qr_request(shape, strides, op)


def schedule(card, op, shape, dtype):
    return request(op, shape).schedule(CARDS[card], dtype)
