"""Every variant of the shared kernels that a plan may launch, for compiling ahead of time.

The functions that choose a variant are asked for every kind of size, so these lists follow the
tuning records.
"""

from collections.abc import Iterator
from itertools import product

from . import tiles
from .limits import BLOCK, GROUP, PANEL
from .schedule import Device, Scalar, Variant

# No range of sizes that has a variant of its own is narrow enough to fall between these.
SIZES = sorted({round(2 ** (step / 4)) for step in range(4 * 22)})
_EITHER = False, True


def of_steps(device: Device, scalar: Scalar) -> Iterator[Variant]:
    """Those of ``steps.py`` and ``larfb.py``."""
    for size in SIZES:
        yield tiles.sum_partials(device, scalar, size)
        for row_major, column_major in (True, False), (False, True), (False, False):
            yield tiles.copy(device, scalar, row_major, column_major, size).variant
    yield tiles.merge(scalar)
    for block in PANEL, BLOCK:
        yield tiles.gram(device, scalar, block)
        yield tiles.block_factor(scalar, block)
        for narrow, padded in product(_EITHER, _EITHER):
            update = tiles.update(device, scalar, block, narrow, padded)
            yield from (update.reflect, update.project, update.subtract)
            if block == BLOCK:  # narrower ones come singly
                yield update.reflect_many
            if padded and scalar.parts == 1:
                yield update.reflect_rows
    if tiles.has_groups(device, scalar):
        for width, cols in product((GROUP // 2, GROUP), (SIZES[0], SIZES[-1])):
            yield from tiles.group_update(device, scalar, width, cols)
