"""Searches seeded random shapes, dtypes and layouts for calls over 5% slower than stock.

Aspect ratios reach a million either way. Exits with 1 if a call is slower or fails.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import torch_xpu_linalg as txl
from torch_xpu_linalg._core import devices
from torch_xpu_linalg._core.sample import Shape
from torch_xpu_linalg._core.workload import Inputs, Row, Workload
from torch_xpu_linalg.benchmark.measure import time_call
from torch_xpu_linalg.benchmark.table import format_ms
from torch_xpu_linalg.benchmark.workloads import prepare
from torch_xpu_linalg.cli._device_option import add_device_option, chosen_device

OPS = ("qr", "qr_r", "geqrf", "orgqr", "ormqr")
OTHER_OPS = ("qr_backward", "lstsq", "eigh", "eigvalsh", "svd", "svdvals")
DTYPES = ("float32", "float64", "complex64", "complex128")
LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "row_major": lambda x: x,
    "column_major": lambda x: x.mT.contiguous().mT,
    "batch_last": lambda x: x.movedim(0, -1).contiguous().movedim(-1, 0),
    "sliced": lambda x: x.new_empty([size + 1 for size in x.shape])[1:, 1:, 1:].copy_(x),
    "strided": lambda x: x.repeat_interleave(2, -1)[..., ::2],
}

MAX_ASPECT = 10**6
MAX_SHORT_SIDE = 2048
# Stock forms and applies Q in a loop over the batch, but has a batched geqrf.
MAX_BATCH = {"geqrf": 100_000, "qr_r": 100_000}
MAX_LOOPED_BATCH = 2048

TOLERANCE = 1.05
# A first call of stock's may include loading a library, but not for this many seconds.
START_UP_S = 2.0
CLEAR_WIN = 3  # beyond the noise of a single call
# Calls of each contender for a close result, or as many as fit in the seconds.
TURNS, TURNS_S = 25, 0.3


class Draw(NamedTuple):
    row: Row
    layout: str

    def __str__(self) -> str:
        return f"{self.row.op} {self.row.shape} {self.row.dtype} {self.layout}"


def draws(seed: int, ops: Sequence[str], elements: int) -> Iterator[Draw]:
    """Every size is log-uniform, within a limit on the elements of each operand."""
    choose = random.Random(seed)

    def up_to(most: float) -> int:
        return int(math.exp(choose.uniform(0, math.log(int(most) + 1))))

    while True:
        op = choose.choice(ops)
        aspect = up_to(min(MAX_ASPECT, elements)) if choose.random() < 0.75 else choose.random() + 1
        aspect = 1 if op.startswith("eig") else aspect
        short = up_to(min(MAX_SHORT_SIDE, math.sqrt(elements / aspect)))
        m, n = int(short * aspect), short
        if op != "orgqr" and choose.random() < 0.5:
            m, n = n, m
        most = min(MAX_BATCH.get(op, MAX_LOOPED_BATCH), elements // (m * n))
        batch = up_to(most) if choose.random() < 0.6 else 1
        if op in ("ormqr", "lstsq"):
            op += f"_{up_to(min(MAX_SHORT_SIDE, elements // (batch * max(m, n))))}"
        row = Row("search", op, f"{batch}x{m}x{n}", choose.choice(DTYPES))
        yield Draw(row, choose.choice(list(LAYOUTS)))


def workload_of(draw: Draw, device: torch.device) -> Workload:
    class InLayout(Inputs):
        def randn(self, shape: Shape | None = None, dtype: torch.dtype | None = None) -> Tensor:
            return LAYOUTS[draw.layout](super().randn(shape, dtype))

    return prepare(draw.row, device, InLayout)


def compare(workload: Workload, device: torch.device) -> tuple[float, float]:
    """Our seconds and stock's. Stock is called only once or twice where it is far behind."""
    synchronize = torch.get_device_module(device).synchronize

    def ours() -> float:
        return time_call(workload.call, synchronize)[0]

    def stock() -> float:
        with txl.disabled():
            try:
                return time_call(workload.stock_call or workload.call, synchronize)[0]
            except RuntimeError:  # it has no kernel, or no memory
                return math.inf

    ours()  # compiles and plans
    own = min(ours(), ours())
    if (theirs := stock()) > START_UP_S + CLEAR_WIN * own or (theirs := stock()) > CLEAR_WIN * own:
        return own, theirs
    turns = [(ours(), stock()) for _ in range(max(3, min(TURNS, int(TURNS_S / (own + theirs)))))]
    own, theirs = (statistics.median(times) for times in zip(*turns, strict=True))
    return own, theirs


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add_device_option(parser)
    add("--op", action="append", choices=(*OPS, *OTHER_OPS), help="repeatable")
    add("--count", type=int, default=300, help="calls to draw (default: %(default)s)")
    add("--seed", type=int, default=0)
    add("--elements", type=int, default=2**24, help="in an operand (default: %(default)s)")
    add("--seconds", type=float, default=300, help="start no call later (default: %(default)s)")
    args = parser.parse_args(argv)
    if args.count < 1 or args.elements < 2:
        parser.error("--count must be at least 1, and --elements at least 2")

    device = chosen_device(args)
    print(f"{devices.name_of(device)}, torch {torch.__version__}")
    print(f"{'':52}{'ms':>10}{'stock ms':>10}")
    deadline, timed = time.monotonic() + args.seconds, 0
    losses: list[tuple[float, str]] = []
    for draw in draws(args.seed, args.op or OPS, args.elements):
        if timed == args.count or time.monotonic() > deadline:
            break
        if not devices.supports(device, getattr(torch, draw.row.dtype)):
            continue
        timed += 1
        try:
            own, theirs = compare(workload_of(draw, device), device)
        except RuntimeError as error:
            losses.append((math.inf, f"{draw}: {str(error).strip().splitlines()[0]}"))
            print(losses[-1][1], flush=True)
            continue
        line = f"{draw!s:52}{format_ms(1e3 * own):>10}{format_ms(1e3 * theirs):>10}"
        print(line, flush=True)
        if own > TOLERANCE * theirs:
            losses.append((own / theirs, f"{line}{own / theirs:8.2f}x"))

    print(f"\nOf {timed} calls, {len(losses)} failed or were over 5% slower than stock.")
    for _, line in sorted(losses, reverse=True):
        print(line)
    return 1 if losses else 0


if __name__ == "__main__":
    raise SystemExit(main())
