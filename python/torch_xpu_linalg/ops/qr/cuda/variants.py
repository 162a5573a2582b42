"""The kernel variants that QR's plans launch, for compiling ahead of time."""

from collections.abc import Iterator
from itertools import product

import torch

from ....cuda import variants
from ....cuda.limits import WARP
from ....cuda.request import contiguous, scalar_of
from ....cuda.schedule import Device, Variant
from ....cuda.variants import SIZES
from . import backward, lapack, pipeline_tiles, single, tiles
from .tuning import QrTuning

# Sides from 2 to 512, on and off the multiples of a vector.
_LIKELY_SIDES = [
    side
    for power in range(9, 0, -1)
    for side in (2**power, 3 * 2**power // 4 | 1, 2**power // 2 + 1)
]


def every(device: Device, dtype: torch.dtype) -> Iterator[Variant]:
    scalar, tuning = scalar_of(dtype), device.tuned(QrTuning)
    for rows, batch, cols in product(SIZES, (1, SIZES[-1]), (1, SIZES[-1])):
        if tiles.uses_gram(device, scalar, rows):
            yield tiles.gram_panel(device, scalar, batch, rows, cols).variant
        else:
            yield tiles.panel(device, scalar, batch, rows).variant
    yield from pipeline_tiles.variants(device, scalar)
    yield from single.variants(scalar)
    yield from backward.variants(scalar)
    for tile in tuning.tiny_tiles:
        if tiny := tiles.tiny(device, scalar, tile.rows, tile.cols):
            yield tiny.variant
    for tile in *tuning.unblocked_tiles, *tuning.lane_column_tiles:
        if unblocked := tiles.unblocked(device, scalar, 1, tile.rows, tile.cols, 1):
            yield unblocked.variant
    yield from variants.of_steps(device, scalar)


def likely(device: Device, dtype: torch.dtype) -> list[Variant]:
    """Those of small single matrices, whose shapes change from call to call in a sweep."""
    shapes = (*product(_LIKELY_SIDES, repeat=2), *product(range(WARP, 513, WARP), [WARP, 256]))
    requests = (lapack.qr_request(*contiguous(*shape), "reduced") for shape in shapes)
    used = dict.fromkeys(
        x.variant for each in requests for x in each.schedule(device, dtype).launches
    )
    return sorted(used, key=_compiling_effort, reverse=True)


def _compiling_effort(variant: Variant) -> int:
    """The slowest must start first. Tiny tiles are unrolled; a panel is like one of 32×32."""
    if variant.kernel == "tiny_kernel":
        return variant["ROWS"] * variant["COLS"]
    return 32 * 32 if "panel" in variant.kernel else 16 * 16
