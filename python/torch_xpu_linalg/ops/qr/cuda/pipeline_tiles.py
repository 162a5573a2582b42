"""Which shapes the pipeline serves, and with which variant of its kernel."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

from ....cuda.limits import BLOCK, GROUP, WARP
from ....cuda.schedule import Device, Scalar, Variant, cdiv
from ....cuda.tiles import has_groups
from ....cuda.variants import SIZES
from ....portable.layout import ceil_power, floor_power
from ....portable.planned import Source
from . import tiles
from .tuning import PipelineTile, PipelineTuning, QrTuning

_SOURCE = Source(__package__, Path(__file__).with_name("kernels") / "Pipeline.cpp")
_LEAST_WARPS = 4  # that a kernel is compiled for


def _tuning(device: Device, scalar: Scalar) -> PipelineTuning:
    return device.tuned(QrTuning).pipelines[2 * (scalar.parts == 2) + (not scalar.single)]


def _tile(device: Device, scalar: Scalar, rows: int) -> PipelineTile | None:
    """On an idle device. None if the columns are too long."""
    return next((tile for tile in _tuning(device, scalar).tiles if rows <= tile.height), None)


def _load(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> float:
    """The warps that so many columns take in that tile, for each multiprocessor."""
    tile = _tile(device, scalar, rows)
    warps = cdiv(rows, tile.rows * WARP) * cdiv(cols, tile.cols) if tile else math.inf
    return batch * warps / device.multiprocessors


def _is_busy(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    tuning, tile = device.tuned(QrTuning), _tuning(device, scalar).busy_tile
    fits = tuning.busy_rows <= rows <= tile.height and cols >= tile.cols
    return fits and tuning.busy_load < _load(device, scalar, batch, rows, cols) < math.inf


@cache
def _variant(scalar: Scalar, tile: PipelineTile, warps: int) -> Variant:
    most = max(ceil_power(warps), _LEAST_WARPS)
    # For each warp, two rounds of terms and a vector of weights. Then two rows, units and a ticket.
    local_bytes = (3 * most + 4) * tile.cols * scalar.real_bytes * scalar.parts
    macros = {"ROWS": tile.rows, "COLS": tile.cols, "RESIDENT": tile.resident // most}
    return _SOURCE.variant("pipeline_kernel", scalar, warps, local_bytes, most, False, **macros)


def variant(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> Variant:
    busy = _is_busy(device, scalar, batch, rows, cols)
    tile = _tuning(device, scalar).busy_tile if busy else _tile(device, scalar, rows)
    assert tile is not None
    return _variant(scalar, tile, cdiv(rows, tile.rows * WARP))


def variants(device: Device, scalar: Scalar) -> Iterator[Variant]:
    tallest = max((tile.height for tile in _tuning(device, scalar).tiles), default=0)
    for rows, cols in product(range(WARP, tallest + 1, WARP), (SIZES[0], SIZES[-1])):
        yield variant(device, scalar, 1, rows, cols)


def takes_whole(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    tuning, own = device.tuned(QrTuning), _tuning(device, scalar)
    load = _load(device, scalar, batch, rows, cols)
    if load <= tuning.pipeline_load or load * cols <= own.whole_work:
        return True
    most = tuning.busy_cols if _is_busy(device, scalar, batch, rows, cols) else own.whole_cols
    return cols <= most and load < math.inf


def panel_width(device: Device, scalar: Scalar, batch: int, rows: int) -> int | None:
    """The real reflectors of a pipelined panel, if such panels pay."""
    load = _load(device, scalar, batch, rows, BLOCK // scalar.parts)
    blocks = int(device.tuned(QrTuning).pipeline_load / load)
    if load == math.inf or blocks < _tuning(device, scalar).least_panel_blocks:
        return None
    return min(floor_power(blocks) * BLOCK, GROUP if has_groups(device, scalar) else BLOCK)


def makes_q_by_rows(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    tuning, load = device.tuned(QrTuning), _load(device, scalar, batch, rows, rows + cols)
    return load <= tuning.q_rows_load and cols > tuning.q_rows_least_cols


def makes_q(device: Device, scalar: Scalar, batch: int, rows: int, cols: int, q_cols: int) -> bool:
    few = q_cols <= device.tuned(QrTuning).pipelined_q_cols
    return few or makes_q_by_rows(device, scalar, batch, rows, cols)


def beats_tiny(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    tuning, tiny = device.tuned(QrTuning), tiles.tiny(device, scalar, rows, cols)
    if tiny is None or tiny.variant.warps > _tuning(device, scalar).tiny_warps:
        return True
    size = tiny.variant["ROWS"] * tiny.variant["COLS"] * scalar.real_bytes * scalar.parts
    idle = _load(device, scalar, batch, rows, cols) <= tuning.idle_load
    return idle and size > tuning.idle_tiny_bytes
