"""What QR's planner chooses for speed. Figures are from Hopper GPUs.

A ``Device`` may carry other values: see ``Device.tuned``.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ....cuda.limits import BLOCK, GROUP, STRIP, WARP
from .limits import LANE_BYTES


class WarpTile(NamedTuple):
    """A matrix in registers, and the lanes of a warp along each of its sides."""

    rows: int
    cols: int
    row_lanes: int
    col_lanes: int


class PanelShape(NamedTuple):
    body: int  # rows below the top tile
    warps: int
    busy_warps: int  # when matrices outnumber multiprocessors


class PipelineTile(NamedTuple):
    height: int  # of the tallest matrices that it serves
    rows: int  # of a work-item
    cols: int  # of a thread block
    resident: int = 16  # warps on a multiprocessor; half as many have twice the registers


class PipelineTuning(NamedTuple):
    """For one dtype. A load counts warps for each multiprocessor, which holds 16."""

    tiles: tuple[PipelineTile, ...]  # the first that is tall enough serves
    # A wider one takes fewer instructions for each column, and gains 15 to 30% on a busy device.
    busy_tile: PipelineTile
    # A busy pipeline's time is its load times its columns, where blocks' products gain with width.
    # So beyond `pipeline_load` it takes whole matrices up to this product, or of so few columns.
    whole_work: int = 16384
    whole_cols: int = 64
    least_panel_blocks: int = 0  # that must fit in that load, for its panels to beat the others
    tiny_warps: int = 4  # the most of a tiny tile that beats it on a busy device


_LONG_TILES = PipelineTile(2048, 4, 4), PipelineTile(4096, 8, 4)


@dataclass(frozen=True)
class QrTuning:
    # The first that holds a matrix serves it.
    tiny_tiles: tuple[WarpTile, ...] = (
        WarpTile(4, 4, 1, 4),
        WarpTile(8, 8, 1, 8),
        WarpTile(16, 8, 2, 8),
        WarpTile(16, 16, 2, 8),
        WarpTile(64, 8, 4, 8),
        WarpTile(32, 32, 4, 8),
        WarpTile(64, 16, 8, 4),
        WarpTile(128, 8, 8, 4),
        WarpTile(256, 4, 8, 4),
        WarpTile(8, 128, 1, 32),
        WarpTile(32, 64, 2, 16),
        WarpTile(64, 32, 4, 8),
        WarpTile(128, 16, 8, 4),
        WarpTile(256, 8, 8, 4),
        WarpTile(64, 64, 4, 8),
        WarpTile(128, 32, 8, 4),
        WarpTile(256, 16, 8, 4),
        WarpTile(512, 8, 16, 2),
        WarpTile(32, 128, 2, 16),
        WarpTile(1024, 4, 16, 2),
        WarpTile(1024, 8, 16, 2),
        WarpTile(512, 16, 8, 4),
    )
    tiny_warp_bytes: int = WARP * LANE_BYTES
    tiny_warps: int = 4
    tiny_shared_cols: int = 16  # on more columns, sums over warps lose to a panel

    # Reflectors applied one by one, to the columns that a warp holds.
    unblocked_tiles: tuple[WarpTile, ...] = (
        WarpTile(8, 4, 2, 4),
        WarpTile(32, 4, 8, 4),
        WarpTile(128, 4, 8, 4),
        WarpTile(512, 1, 32, 1),
    )
    # Short columns, a whole one to each lane, if there are enough to fill a warp. Block reflectors
    # would pad them to a strip: with those, geqrf of 100000×2×200 took 12 times as long as stock.
    lane_column_tiles: tuple[WarpTile, ...] = (
        WarpTile(8, WARP, 1, WARP),
        WarpTile(16, WARP, 1, WARP),
    )
    # The steps of a warp that cost what block reflectors do.
    blocking_launch_cost: int = 50_000
    blocking_matrix_cost: int = 256

    # For float32, float64, complex64 and complex128. A step takes 0.4 µs on 256 rows of float32,
    # and 1 µs on 512 of complex128. It grows with the warps, so long columns get narrow tiles.
    pipelines: tuple[PipelineTuning, ...] = (
        PipelineTuning(
            (PipelineTile(1024, 4, 8),),
            PipelineTile(512, 4, 16),
            whole_work=4096,
            whole_cols=0,
            least_panel_blocks=2,
        ),
        PipelineTuning((PipelineTile(256, 2, 8), *_LONG_TILES), PipelineTile(1024, 4, 8)),
        PipelineTuning(
            (PipelineTile(256, 2, 4), *_LONG_TILES), PipelineTile(1024, 4, 8), whole_work=32768
        ),
        PipelineTuning(
            (PipelineTile(768, 2, 4), PipelineTile(1024, 4, 4, 8), PipelineTile(2048, 4, 4)),
            PipelineTile(1024, 4, 8, 8),
            tiny_warps=1,
        ),
    )
    pipeline_load: float = 16  # of whole matrices of any width, and of a panel
    # The busy tile serves beyond this load, if most lanes have rows. It takes so many columns.
    busy_load: float = 40
    busy_rows: int = 96
    busy_cols: int = 128
    # Q by rows ends with R, but takes a block for every few rows. By columns it takes as long again
    # as R, which beyond so many is more than block reflectors do.
    q_rows_load: float = 17
    q_rows_least_cols: int = 16
    pipelined_q_cols: int = 128
    # While the device is this idle, a pipeline beats the tiny tiles of more bytes: by 1.7 times on
    # 64×32 in complex128. Those also take the longest to compile.
    idle_load: float = 8
    idle_tiny_bytes: int = 8 << 10

    # A single reflector: the least rows of a span, the most spans, and the most columns that it is
    # applied to, each of which reads it anew.
    single_rows: int = 2048
    single_spans: int = 1024
    single_cols: int = 16

    # Shuffles bound a step, so fewer warps lose up to 10% in latency, and gain up to 40% in
    # throughput.
    panel_shapes: tuple[PanelShape, ...] = (
        PanelShape(64, 2, 2),
        PanelShape(128, 4, 2),
        PanelShape(256, 4, 2),
        PanelShape(512, 8, 4),
        PanelShape(1024, 8, 8),
    )
    # For cooperating blocks: the tallest body over theirs, and their warps.
    cooperating_shapes: tuple[tuple[int, int], ...] = ((4, 4), (2, 8), (1, 8))
    # In double precision a step's arithmetic outlasts an exchange. So beyond these rows, panels
    # that leave multiprocessors idle are shared sooner, in smaller bodies. That halves the time
    # of a complex128 panel of 512 rows.
    spread_rows: int = 160
    spread_blocks: int = 8  # that there must be room for
    spread_shapes: tuple[tuple[int, int], ...] = ((16, 4), (8, 4))
    # Up to so many columns, a panel may take a block on every multiprocessor. Its few reductions
    # should cost less than the nine more launches of TSQR; this has not been timed.
    device_wide_cols: int = 4

    # Taller panels come from their Gram matrix, which halves the time of 4096 rows.
    gram_rows: int = 288
    gram_shared_strips: int = 6  # beyond which blocks cooperate on one
    gram_tree_strips: int = 96  # beyond which they add in a tree
    gram_block_strips: int = 2  # the least for each of them
    gram_busy_strips: int = 8  # for each multiprocessor, beyond which it takes two blocks
    # Where the passes take longer than the steps, a narrow tile makes them in longer strides.
    narrow_gram_rows: int = 1 << 17  # of a batch
    narrow_gram_stride: int = 4 * STRIP

    # Real numbers left in a batch, beyond which two panels are merged for one update, and the next
    # panel runs beside it. At 1 << 20, 40×176×176 loses 10%; at 16 << 20, 2×4096×4096 loses 8%.
    merge_size: int = 6 << 20
    look_ahead_size: int = 6 << 20
    look_ahead_kept_size: int = 2 << 20  # once it runs, since starting the stream costs the most
    look_ahead_cols: int = 4 * BLOCK

    # A factorisation makes groups once its updates outlast its panels.
    group_bytes: int = 64 << 20  # left in a batch
    # Each width, and the shorter side from which it wins.
    group_sides: tuple[tuple[int, int], ...] = ((GROUP, 3000), (GROUP // 2, 700))

    # The least rows of a TSQR leaf for each column; half or twice as many lose up to 15%.
    leaf_aspect: int = 16
    gram_leaf_rows: int = 16384
