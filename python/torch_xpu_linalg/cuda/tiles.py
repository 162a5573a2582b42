"""Which variant of each shared kernel serves a shape, and how long sums are cut."""

from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from .limits import BLOCK, GROUP, MIN_PRODUCT, PANEL, STRIP
from .schedule import Device, Scalar, Variant, cdiv, variant_of
from .tuning import Tuning, UpdateTiles

shared_variant = partial(variant_of, f"{__package__}.kernels")

_C_AND_V = "c c_batch c_ld v v_batch v_ld rows"
_SOURCE = "source source_batch source_row cols"


class Copy(NamedTuple):
    variant: Variant
    rows: int
    cols: int


class Update(NamedTuple):
    reflect: Variant
    reflect_many: Variant
    reflect_rows: Variant
    project: Variant
    subtract: Variant
    cols: int


class GroupUpdate(NamedTuple):
    project: Variant
    substitute: Variant
    subtract: Variant


@lru_cache(maxsize=1024)
def copy(device: Device, scalar: Scalar, row_major: bool, column_major: bool, cols: int) -> Copy:
    tuning = device.tuned(Tuning)
    narrow = cols <= tuning.narrow_copy_tile[1]
    real_rows, cols = tuning.narrow_copy_tile if narrow else tuning.copy_tile
    rows = real_rows // scalar.parts
    variant = shared_variant(
        "copy_kernel",
        scalar,
        PARTS=scalar.parts,
        ROWS=rows,
        COLS=cols,
        ROW_MAJOR=row_major,
        COLUMN_MAJOR=column_major,
    )
    return Copy(variant, rows, cols)


def _stages(device: Device, scalar: Scalar) -> int:
    tuning = device.tuned(Tuning)
    return tuning.stages - (device.shared_memory < scalar.real_bytes * tuning.staged_numbers)


def _update_tiles(device: Device, scalar: Scalar) -> UpdateTiles:
    tuning = device.tuned(Tuning)
    return tuning.single if scalar.single else tuning.double


@cache
def update(device: Device, scalar: Scalar, block: int, narrow: bool, padded: bool) -> Update:
    """Unless the matrices are ``padded`` to whole vectors, loads take one number at a time.

    ``narrow`` ones have at most a panel's columns.
    """
    tile, stages = _update_tiles(device, scalar), _stages(device, scalar)
    cols = min(tile.cols, PANEL) if narrow else tile.cols

    def variant(kernel: str, aligned: str, **values: int) -> Variant:
        aligned = f"{aligned} {_C_AND_V}" if padded else ""
        sizes: dict[str, Any] = {"BLOCK": block, "ROWS": tile.rows, "COLS": cols, **values}
        return shared_variant(kernel, scalar, aligned, stages=stages, **sizes)

    return Update(
        variant("reflect_kernel", "filled t t_batch t_ld", MANY=False, BY_ROWS=False),
        variant("reflect_kernel", "filled t t_batch t_ld", MANY=True, BY_ROWS=False),
        variant("reflect_kernel", f"filled t t_batch t_ld {_SOURCE}", MANY=False, BY_ROWS=True),
        variant("project_kernel", "partials span"),
        variant("subtract_kernel", "partials span filled t t_batch t_ld"),
        cols,
    )


def has_groups(device: Device, scalar: Scalar) -> bool:
    """Where float64 is slow, arithmetic bounds an update, and larger products gain nothing."""
    return scalar.single or device.fast_double


def applying_group(device: Device, scalar: Scalar, batch: int, rows: int, cols: int) -> int:
    """How many real reflectors to apply at once, when all are at hand."""
    tuning, rows = device.tuned(Tuning), rows * scalar.parts
    fused = (
        rows * scalar.real_bytes <= tuning.fused_column_bytes
        and batch * cols >= tuning.fused_cols_per_multiprocessor * device.multiprocessors
    )
    pays = cols >= tuning.group_cols or batch * rows <= tuning.group_latency_rows
    large = rows >= tuning.group_rows and pays
    return GROUP if large and not fused and has_groups(device, scalar) else BLOCK


def group_update(device: Device, scalar: Scalar, width: int, cols: int) -> GroupUpdate:
    """For a group of so many real reflectors, on so many columns in all."""
    busy = cols > device.tuned(Tuning).busy_cols_per_multiprocessor * device.multiprocessors
    return _group_update(device, scalar, width, busy)


@cache
def _group_update(device: Device, scalar: Scalar, width: int, busy: bool) -> GroupUpdate:
    tuning, tile = device.tuned(Tuning), _update_tiles(device, scalar)
    busy_cols = tuning.busy_substitute_bytes // (width * scalar.real_bytes)
    project = shared_variant(
        "group_project_kernel",
        scalar,
        f"{_C_AND_V} partials span",
        stages=tuning.stages,
        ROWS=tuning.project_rows,
        COLS=tuning.group_tile_cols,
        WIDTH=tile.group_width,
    )
    substitute = shared_variant(
        "substitute_kernel",
        scalar,
        "w t z w_batch t_batch z_batch ld",
        BLOCK=BLOCK,
        BLOCKS=width // BLOCK,
        COLS=busy_cols if busy else tuning.substitute_cols,
    )
    subtract = shared_variant(
        "group_subtract_kernel",
        scalar,
        f"{_C_AND_V} z z_batch z_ld",
        stages=tuning.stages,
        ROWS=STRIP,
        COLS=tuning.group_tile_cols,
        DEPTH=tile.group_depth,
    )
    return GroupUpdate(project, substitute, subtract)


def product_warps(device: Device, scalar: Scalar, rows: int) -> int:
    """On sm_100, Triton fails to compile a float64 product of 64 rows or more for 4 or 8 warps."""
    return 16 if rows >= STRIP and not scalar.single and 100 <= device.capability < 120 else 4


@cache
def gram(device: Device, scalar: Scalar, block: int) -> Variant:
    return shared_variant(
        "gram_kernel",
        scalar,
        "v v_batch v_ld rows partials span shift",
        warps=product_warps(device, scalar, block),
        stages=_stages(device, scalar),
        BLOCK=block,
        ROWS=device.tuned(Tuning).gram_tile // block,
    )


def span(
    device: Device, sums: int, rows: int, split_cost: int = 0, reserved: int = 0, most: int = 2**31
) -> int:
    """How many rows of a sum each program takes, when so many ``sums`` are made at once.

    If it can, it leaves room on the device for ``reserved`` programs of another stream, and
    makes at ``most`` so many spans.
    """
    tuning = device.tuned(Tuning)
    strips, fewest = cdiv(rows, STRIP), cdiv(rows, tuning.max_span)
    finest = min(most // fewest, tuning.span_divisors[-1])
    return cdiv(strips, _spans(device, sums, strips, fewest, finest, split_cost, reserved)) * STRIP


@lru_cache(maxsize=8192)
def _spans(
    device: Device, sums: int, strips: int, fewest: int, finest: int, split_cost: int, reserved: int
) -> int:
    tuning = device.tuned(Tuning)

    def cost(spans: int) -> float:
        waves = max(tuning.min_waves, cdiv(sums * spans, device.multiprocessors))
        in_tree = spans > tuning.max_partials
        adding = tuning.sum_tree_cost if in_tree else tuning.partial_sum_cost * spans
        time = ((strips / spans + 1) * STRIP + adding) * waves + split_cost * (spans > 1)
        crowded = reserved and sums * spans + reserved > tuning.resident * device.multiprocessors
        return time * tuning.crowding_factor if crowded else time

    finer = (fewest * divisor for divisor in tuning.span_divisors if divisor <= finest)
    return min((fewest, *finer), key=cost)


def sum_partials(device: Device, scalar: Scalar, count: int) -> Variant:
    tuning = device.tuned(Tuning)
    terms = next((terms for terms in tuning.sum_terms if count <= terms), tuning.sum_terms[-1])
    width = tuning.sum_tile // terms
    return shared_variant("sum_kernel", scalar, "partials sums size", TERMS=terms, WIDTH=width)


def merge(scalar: Scalar) -> Variant:
    return shared_variant("merge_kernel", scalar, "t t_batch partials", PANEL=PANEL)


def block_factor(scalar: Scalar, block: int) -> Variant:
    warps = block // MIN_PRODUCT  # one for each diagonal leaf of T
    return shared_variant(
        "block_factor_kernel", scalar, "t t_batch partials", warps, PARTS=scalar.parts, BLOCK=block
    )
