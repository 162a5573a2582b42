"""Which variant of each of QR's kernels serves a shape, and the steps of a factorisation."""

from functools import cache, partial
from typing import Any, NamedTuple

from ....cuda.limits import BLOCK, PANEL, STRIP, WARP
from ....cuda.schedule import Device, Scalar, Variant, cdiv, variant_of
from ....cuda.tiles import has_groups
from . import limits
from .tuning import QrTuning, WarpTile

_variant = partial(variant_of, f"{__package__}.kernels")


class Tiny(NamedTuple):
    variant: Variant
    matrices: int  # to a program


class Unblocked(NamedTuple):
    variant: Variant
    programs: int


class Panel(NamedTuple):
    variant: Variant
    blocks: int  # that cooperate on one matrix


class GramPanel(NamedTuple):
    variant: Variant
    blocks: int
    span: int  # the rows of each
    growth_limit: int


def tiny(device: Device, scalar: Scalar, rows: int, cols: int) -> Tiny | None:
    """The smallest tile that holds the matrix, if there is one."""
    tuning = device.tuned(QrTuning)
    for tile in tuning.tiny_tiles:
        if rows > tile.rows or cols > tile.cols:
            continue
        size = tile.rows * tile.cols * scalar.real_bytes * scalar.parts
        # As plain Triton, a full warp of many columns takes half a minute to compile, and the
        # 64×64 one aborts the process, in the vectoriser of Triton 3.6's LLVM.
        is_full = size >= tuning.tiny_warp_bytes and tile.cols > tuning.tiny_shared_cols
        if is_full and not device.gluon:
            continue
        warps = cdiv(size, tuning.tiny_warp_bytes)
        if warps <= (tuning.tiny_warps if tile.cols <= tuning.tiny_shared_cols else 1):
            variant = _variant(
                "tiny_kernel",
                scalar,
                warps=warps,
                WARPS=warps,
                PARTS=scalar.parts,
                ROWS=tile.rows,
                COLS=tile.cols,
                ROW_LANES=tile.row_lanes,
                COL_LANES=tile.col_lanes,
            )
            return Tiny(variant, WARP // (tile.row_lanes * tile.col_lanes))
    return None


def lane_columns(device: Device, rows: int, cols: int) -> WarpTile | None:
    """The tile that gives each lane a whole column, if they are short and many."""
    tiles = device.tuned(QrTuning).lane_column_tiles
    return next((tile for tile in tiles if rows <= tile.rows and cols >= tile.cols), None)


def unblocked(
    device: Device, scalar: Scalar, batch: int, rows: int, cols: int, steps: int
) -> Unblocked | None:
    """For ``steps`` reflectors on so many matrices, if they are better applied one by one."""
    tuning, short = device.tuned(QrTuning), lane_columns(device, rows, cols)
    tile = short or next((tile for tile in tuning.unblocked_tiles if rows <= tile.rows), None)
    if tile is None or steps > PANEL:
        return None
    programs = cdiv(batch, WARP // (tile.row_lanes * tile.col_lanes)) * cdiv(cols, tile.cols)
    blocking_cost = tuning.blocking_launch_cost + tuning.blocking_matrix_cost * batch
    if not short and programs * steps > blocking_cost:
        return None
    sizes: dict[str, Any] = {"ROWS": tile.rows, "COLS": tile.cols, "ROW_LANES": tile.row_lanes}
    variant = _variant("unblocked_kernel", scalar, warps=1, PARTS=scalar.parts, **sizes)
    return Unblocked(variant, programs)


def leaf_rows(scalar: Scalar) -> int:
    """The tallest panel that a single program holds in registers."""
    return limits.PANEL_COLUMN_BYTES // scalar.real_bytes


def max_panel_rows(device: Device, scalar: Scalar) -> int:
    """The tallest panel that cooperating blocks hold in registers."""
    return leaf_rows(scalar) * min(limits.MAX_COOPERATING, device.multiprocessors)


def _aligned_panel(scalar: Scalar, others: str) -> str:
    return f"a v a_batch a_ld v_batch v_ld {others}" + " rows" * (scalar.parts == 1)


@cache
def _panel(scalar: Scalar, body: int, warps: int, shared: bool) -> tuple[Variant, int]:
    """A panel kernel, and the rows that one of its programs holds."""
    warps = max(warps, limits.PANEL_WARPS * body // leaf_rows(scalar))
    top = max(PANEL // scalar.parts, limits.PANEL_ROW_LANES * warps)
    constants: dict[str, Any] = {
        "PARTS": scalar.parts,
        "WARPS": warps,
        "TOP": top,
        "BODY": body,
        "SHARED": shared,
    }
    aligned = _aligned_panel(scalar, "reduction")
    variant = _variant("panel_kernel", scalar, aligned, warps, cooperative=shared, **constants)
    return variant, top + body


def panel(device: Device, scalar: Scalar, batch: int, rows: int) -> Panel:
    tuning, tallest = device.tuned(QrTuning), leaf_rows(scalar)
    room = min(limits.POLLED, device.multiprocessors // batch)

    def shared(shapes: tuple[tuple[int, int], ...]) -> Panel:
        """The first shape for which there is room, or else the last."""
        for divisor, warps in shapes:
            variant, capacity = _panel(scalar, tallest // divisor, warps, True)
            if cdiv(rows, capacity) <= room:
                break
        return Panel(variant, cdiv(rows, capacity))

    if not scalar.single and rows > tuning.spread_rows and room >= tuning.spread_blocks:
        return shared(tuning.spread_shapes + tuning.cooperating_shapes)
    for body, warps, busy_warps in tuning.panel_shapes:
        if rows <= body + PANEL and body <= tallest:
            busy = batch > device.multiprocessors
            variant, capacity = _panel(scalar, body, busy_warps if busy else warps, False)
            if rows <= capacity:
                return Panel(variant, 1)
    return shared(tuning.cooperating_shapes)


def fits_registers(device: Device, scalar: Scalar, rows: int, cols: int) -> bool:
    """Whether the panels of a matrix can be held in registers at their full height."""
    if rows <= max_panel_rows(device, scalar):
        return True
    if cols > device.tuned(QrTuning).device_wide_cols or uses_gram(device, scalar, rows):
        return False
    return panel(device, scalar, 1, rows).blocks <= device.multiprocessors


def uses_gram(device: Device, scalar: Scalar, rows: int) -> bool:
    capable = device.fast_double and device.gluon and scalar.single
    return capable and rows > device.tuned(QrTuning).gram_rows


def gram_panel(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> GramPanel:
    tuning, most = device.tuned(QrTuning), device.multiprocessors
    size, stride = PANEL // scalar.parts, STRIP
    if scalar.parts == 1 and cols <= PANEL // 2 and batch * rows > tuning.narrow_gram_rows:
        size, stride = PANEL // 2, tuning.narrow_gram_stride
    strips = max(cdiv(rows - size, stride), 1)
    if strips <= tuning.gram_tree_strips:
        most = min(most, limits.FAN_IN * batch) if strips > tuning.gram_shared_strips else 0
    elif strips * batch > tuning.gram_busy_strips * most:
        most *= limits.GRAM_RESIDENT
    span = cdiv(strips, max(min(cdiv(strips, tuning.gram_block_strips), most // batch), 1)) * stride
    blocks = cdiv(strips * stride, span)
    variant = _gram_panel(scalar, stride, size, blocks > 1)
    growth_limit = limits.GROWTH_BUDGET // max(span, limits.SHORTEST_CHARGED_SPAN)
    return GramPanel(variant, blocks, span, growth_limit)


@cache
def _gram_panel(scalar: Scalar, rows: int, cols: int, shared: bool) -> Variant:
    return _variant(
        "gram_panel_kernel",
        scalar,
        _aligned_panel(scalar, "reduction span"),
        limits.GRAM_WARPS,
        cooperative=shared,
        PARTS=scalar.parts,
        ROWS=rows,
        COLS=cols,
    )


def merges_panels(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    """Merging two panels halves the traffic of the update, at the price of more launches."""
    return batch * rows * cols * scalar.parts > device.tuned(QrTuning).merge_size


def looks_ahead(
    device: Device, scalar: Scalar, batch: int, rows: int, cols: int, started: bool
) -> bool:
    """Whether to run the next panels beside an update."""
    tuning, cols = device.tuned(QrTuning), cols * scalar.parts
    least = tuning.look_ahead_kept_size if started else tuning.look_ahead_size
    return batch * rows * cols > least and cols > tuning.look_ahead_cols


def factoring_group(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> int:
    """How many real reflectors a factorisation gathers for one update."""
    tuning, rows = device.tuned(QrTuning), rows * scalar.parts
    large = batch * rows * cols * scalar.real_bytes >= tuning.group_bytes
    if not large or not has_groups(device, scalar):
        return BLOCK
    return next((width for width, least in tuning.group_sides if min(rows, cols) >= least), BLOCK)
