"""Which variant of each kernel serves a shape. Thresholds were measured on an H100."""

from functools import cache
from typing import NamedTuple

from .schedule import Device, Scalar, Variant, cdiv

# Widths count real columns: a complex reflector takes two.
PANEL = 32
BLOCK = 64

MAX_PEERS = 64  # programs that share a panel; each reads what all the others post
MAX_PARTIALS = 16  # partial sums that a program adds up for itself
SUM_TERMS, SUM_WIDTH = 32, 128
# Rows that one program sums in sequence. More would let rounding errors of one sign pile up.
MAX_SPAN = 2048

TINY_TILES = ((4, 4), (8, 8), (16, 8), (16, 16), (64, 8), (32, 32), (64, 16), (256, 4))


class Tiny(NamedTuple):
    variant: Variant
    matrices: int  # to a program


class Panel(NamedTuple):
    variant: Variant
    peers: int


class Update(NamedTuple):
    reflect: Variant
    project: Variant
    subtract: Variant
    gram: Variant
    rows: int
    cols: int


def _constants(**values: int) -> tuple[tuple[str, int], ...]:
    return tuple(values.items())


def tiny(scalar: Scalar, rows: int, cols: int) -> Tiny | None:
    """The smallest tile that holds a matrix in at most 64 registers of each lane."""
    itemsize = scalar.real_bytes * scalar.parts
    for tile_rows, tile_cols in TINY_TILES:
        if rows <= tile_rows and cols <= tile_cols and tile_rows * tile_cols * itemsize <= 8192:
            row_lanes = min(32 // tile_cols, cdiv(tile_rows, 8))
            warps = 2
            matrices = warps * 32 // (tile_cols * row_lanes)
            constants = _constants(
                PARTS=scalar.parts,
                MATRICES=matrices,
                ROWS=tile_rows,
                COLS=tile_cols,
                ROW_LANES=row_lanes,
                WARPS=warps,
            )
            return Tiny(Variant("tiny_kernel", scalar.real_bytes, constants, warps), matrices)
    return None


@cache
def copy(scalar: Scalar, row_major: bool, narrow: bool) -> tuple[Variant, int, int]:
    rows, cols = (256, 8) if narrow else (64, 32)
    constants = _constants(PARTS=scalar.parts, ROWS=rows, COLS=cols, ROW_MAJOR=row_major)
    return Variant("copy_kernel", scalar.real_bytes, constants, 4), rows, cols


def _panel_shapes(scalar: Scalar) -> tuple[tuple[int, int], ...]:
    """(body rows, warps) of the panels that one program can hold, smallest first."""
    shapes = ((64, 4), (128, 4), (256, 4), (512, 8), (1024, 8))
    return shapes if scalar.real_bytes == 4 else shapes[:-1]


@cache
def _panel(
    scalar: Scalar, body: int, warps: int, shared: bool, lanes: int = 8
) -> tuple[Variant, int]:
    top = max(PANEL // scalar.parts, warps * 32 // lanes)
    constants = _constants(
        PARTS=scalar.parts, WARPS=warps, LANES=lanes, TOP=top, BODY=body, SHARED=shared
    )
    aligned = ("a", "v", "mailbox", "a_batch", "a_ld", "v_batch", "v_ld")
    aligned += ("rows",) if scalar.parts == 1 else ()
    variant = Variant("panel_kernel", scalar.real_bytes, constants, warps, 1, aligned, shared)
    return variant, top + body


def panel(device: Device, scalar: Scalar, batch: int, rows: int) -> Panel:
    shapes = _panel_shapes(scalar)
    for body, warps in shapes:
        variant, capacity = _panel(scalar, body, warps, False)
        if rows <= capacity:
            return Panel(variant, 1)
    variant, capacity = _panel(scalar, *shapes[-2], True)
    if cdiv(rows, capacity) > min(MAX_PARTIALS, device.multiprocessors // batch):
        variant, capacity = _panel(scalar, *shapes[-1], True)
    return Panel(variant, cdiv(rows, capacity))


def leaf_rows(scalar: Scalar) -> int:
    """The tallest panel of a single program."""
    return _panel_shapes(scalar)[-1][0]


def max_panel_rows(device: Device, scalar: Scalar) -> int:
    return leaf_rows(scalar) * min(MAX_PEERS, device.multiprocessors)


def block_width(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> int:
    """Merging two panels halves the traffic of the update, at the price of more launches."""
    return BLOCK if batch * rows * cols * scalar.parts > 4 << 20 else PANEL


@cache
def update(device: Device, scalar: Scalar, block: int) -> Update:
    rows, cols, warps, stages = 32, 64, 4, 3
    if device.shared_memory < 128 << 10:
        stages = 2

    def variant(kernel: str, aligned: str, **extra: int) -> Variant:
        constants = _constants(BLOCK=block, ROWS=rows, **extra)
        names = (*aligned.split(), "v", "v_batch", "v_ld", "rows")
        return Variant(kernel, scalar.real_bytes, constants, warps, stages, names)

    return Update(
        variant("reflect_kernel", "c c_batch c_ld", COLS=cols),
        variant("project_kernel", "c c_batch c_ld partials span", COLS=cols),
        variant("subtract_kernel", "c c_batch c_ld partials span", COLS=cols),
        variant("gram_kernel", "partials span"),
        rows,
        cols,
    )


def span(device: Device, tiles: int, rows: int) -> int:
    """The rows of a sum for each program, when ``tiles`` sums are to be made at once."""
    wanted = min(2 * device.multiprocessors // tiles, MAX_PARTIALS, cdiv(rows, 128))
    spans = max(wanted, cdiv(rows, MAX_SPAN), 1)
    return cdiv(rows, 64 * spans) * 64


def splits_rows(device: Device, tiles: int, rows: int) -> bool:
    """Whether an update is worth two launches, to spread the rows of a column over programs."""
    return rows > MAX_SPAN or (rows > 256 and tiles < device.multiprocessors)


@cache
def sum_partials(scalar: Scalar) -> Variant:
    constants = _constants(TERMS=SUM_TERMS, WIDTH=SUM_WIDTH)
    return Variant("sum_kernel", scalar.real_bytes, constants, 4, 1, ("partials", "sums", "size"))


@cache
def block_factor(scalar: Scalar, block: int) -> Variant:
    constants = _constants(PARTS=scalar.parts, BLOCK=block)
    aligned = ("t", "t_batch", "partials")
    return Variant("block_factor_kernel", scalar.real_bytes, constants, 4, 1, aligned)
