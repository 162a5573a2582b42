"""Which variant of each kernel serves a shape. Thresholds were measured on Hopper."""

from functools import cache
from typing import NamedTuple

from .schedule import Device, Scalar, Variant, cdiv, round_up

# Widths count real columns: a complex reflector takes two.
PANEL = 32
BLOCK = 64

MAX_PEERS = 64  # programs that share a panel; each reads what all the others post
MAX_PARTIALS = 16  # partial sums that a program adds up for itself
SUM_TERMS, SUM_WIDTH = 32, 128
# Rows that one program sums in sequence. More would let rounding errors of one sign pile up.
MAX_SPAN = 2048

# (rows, columns): the lanes of a warp along each
TINY_TILES = {
    (4, 4): (1, 4),
    (8, 8): (1, 8),
    (16, 8): (2, 8),
    (16, 16): (2, 8),
    (64, 8): (4, 8),
    (32, 32): (4, 8),
    (64, 16): (8, 4),
    (256, 4): (8, 4),
}


class Tiny(NamedTuple):
    variant: Variant
    matrices: int  # to a program


class Panel(NamedTuple):
    variant: Variant
    peers: int


class Update(NamedTuple):
    reflect: Variant
    reflect_many: Variant
    project: Variant
    subtract: Variant
    cols: int


def _variant(
    kernel: str, scalar: Scalar, aligned: str = "", warps: int = 4, stages: int = 1, **values: int
) -> Variant:
    constants = tuple(values.items())
    return Variant(kernel, scalar.real_bytes, constants, warps, stages, tuple(aligned.split()))


def tiny(scalar: Scalar, rows: int, cols: int) -> Tiny | None:
    """The smallest tile that holds a matrix in at most 64 registers of each lane."""
    itemsize = scalar.real_bytes * scalar.parts
    for (tile_rows, tile_cols), (row_lanes, col_lanes) in TINY_TILES.items():
        if rows <= tile_rows and cols <= tile_cols and tile_rows * tile_cols * itemsize <= 8192:
            matrices = 32 // (row_lanes * col_lanes)
            variant = _variant(
                "tiny_kernel",
                scalar,
                warps=1,
                PARTS=scalar.parts,
                ROWS=tile_rows,
                COLS=tile_cols,
                ROW_LANES=row_lanes,
                COL_LANES=col_lanes,
            )
            return Tiny(variant, matrices)
    return None


@cache
def copy(
    scalar: Scalar, row_major: bool, column_major: bool, narrow: bool
) -> tuple[Variant, int, int]:
    rows, cols = (256 // scalar.parts, 8) if narrow else (64 // scalar.parts, 32)
    variant = _variant(
        "copy_kernel",
        scalar,
        PARTS=scalar.parts,
        ROWS=rows,
        COLS=cols,
        ROW_MAJOR=row_major,
        COLUMN_MAJOR=column_major,
    )
    return variant, rows, cols


@cache
def _panel(scalar: Scalar, body: int, warps: int, shared: bool) -> tuple[Variant, int]:
    """A panel kernel, and the rows that one of its programs holds."""
    top = max(PANEL // scalar.parts, 4 * warps)
    aligned = "a v mailbox a_batch a_ld v_batch v_ld" + " rows" * (scalar.parts == 1)
    constants = {"PARTS": scalar.parts, "WARPS": warps, "TOP": top, "BODY": body, "SHARED": shared}
    variant = _variant("panel_kernel", scalar, aligned, warps, 1, **constants)
    return variant._replace(cooperative=shared), top + body


def leaf_rows(scalar: Scalar) -> int:
    """The tallest panel of a single program: 128 registers in each of 256 threads."""
    return 4096 // scalar.real_bytes


def max_panel_rows(device: Device, scalar: Scalar) -> int:
    return leaf_rows(scalar) * min(MAX_PEERS, device.multiprocessors)


def panel(device: Device, scalar: Scalar, batch: int, rows: int) -> Panel:
    tallest = leaf_rows(scalar)
    crowded = batch > device.multiprocessors
    # Shuffles limit a step, so as few warps as hold the panel are best for throughput.
    for body, warps in (
        (64, 2),
        (128, 2 if crowded else 4),
        (256, 4),
        (512, 4 if crowded else 8),
        (1024, 8),
    ):
        variant, capacity = _panel(scalar, body, max(warps, 8 * body // tallest), False)
        if rows <= capacity and body <= tallest:
            return Panel(variant, 1)
    for body, warps in ((tallest // 4, 4), (tallest // 2, 8), (tallest, 8)):
        variant, capacity = _panel(scalar, body, warps, True)
        if cdiv(rows, capacity) <= min(16, device.multiprocessors // batch):
            break
    return Panel(variant, cdiv(rows, capacity))


MERGE = 4 << 20
AHEAD = 4 << 20


def merges_panels(scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    """Merging two panels halves the traffic of the update, at the price of more launches."""
    return batch * rows * cols * scalar.parts > MERGE


def looks_ahead(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> bool:
    """Whether panels leave enough of the device idle to run the last update beside them."""
    large = batch * rows * cols * scalar.parts > AHEAD and cols * scalar.parts > 4 * BLOCK
    return large and batch <= device.multiprocessors // 2


def _stages(device: Device, scalar: Scalar) -> int:
    return 3 if device.shared_memory >= scalar.real_bytes * (24 << 10) else 2


@cache
def update(device: Device, scalar: Scalar, block: int, narrow: bool) -> Update:
    rows, cols = 32 if block == BLOCK or scalar.real_bytes == 8 else 64, 64

    def variant(kernel: str, aligned: str, **values: int) -> Variant:
        aligned += " c c_batch c_ld v v_batch v_ld rows"
        return _variant(kernel, scalar, aligned, 4, _stages(device, scalar), BLOCK=block, **values)

    return Update(
        variant("reflect_kernel", "filled", ROWS=rows, COLS=cols, MANY=False),
        variant("reflect_kernel", "filled", ROWS=rows, COLS=cols, MANY=True),
        variant("project_kernel", "partials span", ROWS=rows, COLS=cols),
        variant("subtract_kernel", "partials span filled", COLS=cols),
        cols,
    )


@cache
def gram(device: Device, scalar: Scalar, block: int) -> Variant:
    aligned = "v v_batch v_ld rows partials span shift"
    rows = 2048 // block
    return _variant(
        "gram_kernel", scalar, aligned, 4, _stages(device, scalar), BLOCK=block, ROWS=rows
    )


def span(device: Device, sums: int, rows: int, split_cost: int = 0) -> int:
    """How many rows of a sum each program takes, when so many ``sums`` are made at once.

    Costs are in units of the time that a busy multiprocessor takes for one row.
    """

    def cost(spans: int) -> float:
        # It takes nearly two programs to keep a multiprocessor busy.
        turns = max(1.7, cdiv(sums * spans, device.multiprocessors))
        adding = 6 * spans if spans <= MAX_PARTIALS else 80
        return (rows / spans + 64 + adding) * turns + split_cost * (spans > 1)

    fewest = cdiv(rows, MAX_SPAN)
    choices = {fewest * factor for factor in (1, 2, 3, 4, 6, 8, 12, 16)}
    return round_up(cdiv(rows, min(sorted(choices), key=cost)), 64)


@cache
def sum_partials(scalar: Scalar) -> Variant:
    return _variant("sum_kernel", scalar, "partials sums size", TERMS=SUM_TERMS, WIDTH=SUM_WIDTH)


@cache
def merge(scalar: Scalar) -> Variant:
    return _variant("merge_kernel", scalar, "t t_batch partials", PANEL=PANEL)


@cache
def block_factor(scalar: Scalar, block: int) -> Variant:
    constants = {"PARTS": scalar.parts, "BLOCK": block}
    return _variant(
        "block_factor_kernel", scalar, "t t_batch partials", block // 16, 1, **constants
    )
