"""What the shared steps choose for speed. Figures are from Hopper GPUs.

A ``Device`` may carry other values: see ``Device.tuned``.
"""

from dataclasses import dataclass

from .limits import STRIP


@dataclass(frozen=True)
class UpdateTiles:
    """The tiles of larfb in one precision, in real numbers."""

    rows: int  # of C, in one step of a block's update
    cols: int  # of C, to a program
    group_width: int  # the reflectors of a group that one program projects on
    group_depth: int  # the reflectors of one step of a group's subtraction


@dataclass(frozen=True)
class Tuning:
    # Long sums. More rows in sequence would let rounding errors of one sign pile up.
    max_span: int = 2048
    max_partials: int = 16  # partial sums that a program adds up for itself
    span_divisors: tuple[int, ...] = (2, 3, 4, 6, 8, 12, 16)  # the finer cuts that are tried
    sum_terms: tuple[int, ...] = (4, 8, 32)  # the fan-ins of the kernel that adds partial sums
    sum_tile: int = 4096  # the numbers that one of its programs loads

    # The cost of a sum, in units of the time that a busy multiprocessor takes for one row.
    min_waves: float = 1.7  # it takes nearly two programs to keep a multiprocessor busy
    resident: int = 2  # and two fill it
    partial_sum_cost: int = 6  # for each one that a program adds
    sum_tree_cost: int = 80  # for all of them, where a launch of its own adds them
    second_launch_cost: int = 300  # of splitting an update into projection and subtraction
    crowding_factor: int = 2  # of leaving no room for the look-ahead stream

    # Wider or deeper tiles spill registers in double precision, which costs up to 10%.
    single: UpdateTiles = UpdateTiles(rows=STRIP, cols=64, group_width=128, group_depth=32)
    double: UpdateTiles = UpdateTiles(rows=32, cols=32, group_width=64, group_depth=16)
    stages: int = 3  # loads in flight; one fewer where shared memory is short
    staged_numbers: int = 24 << 10  # the shared memory that they take, in real numbers
    gram_tile: int = 2048  # the numbers of V in one step of Vᵀ·V

    # When finished reflectors are applied in groups.
    group_rows: int = 256
    group_cols: int = 96
    group_latency_rows: int = 8192  # of a batch, up to which fewer launches pay for any columns
    # One launch is faster still if programs fill the device, each with short columns of its own.
    fused_column_bytes: int = 4096
    fused_cols_per_multiprocessor: int = 48

    # The tiles of a group's update.
    group_tile_cols: int = 64
    project_rows: int = 32
    substitute_cols: int = 16
    # A busy device substitutes in wider tiles, which load each T less often.
    busy_cols_per_multiprocessor: int = 64
    busy_substitute_bytes: int = 32 << 10

    # The real rows and the columns of a copy's tile.
    copy_tile: tuple[int, int] = (64, 32)
    narrow_copy_tile: tuple[int, int] = (256, 8)
