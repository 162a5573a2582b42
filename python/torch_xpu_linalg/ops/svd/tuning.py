"""The SVD's thresholds. All are reasoned from a cost model; none is measured on a GPU."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)  # which is quick to hash
class Tuning:
    # Jacobi's sweeps take about eight times the arithmetic of bidiagonalisation, which beyond this
    # side costs more than the launches of divide and conquer.
    jacobi_side: int = 64
    # With more rows, its two QR factorisations outweigh the launches of one blocked QR before it.
    jacobi_rows: int = 128
    # Of a square. Beyond, one multiprocessor's sweeps outlast those launches while the rest idle.
    few_jacobi_bytes: int = 32 << 10
    # Work-items that keep a multiprocessor busy, over all its work-groups.
    busy_items: int = 512
    # The rows of a column for each lane of its team. Under the first, shuffles cost more than they
    # save. Over the second, the roundings of a sum of equal terms add up to several eps.
    least_runs: int = 2
    most_runs: int = 16

    # Whether larger matrices in single precision go by their Gram matrix in double precision. By
    # default, wherever that is fast.
    by_gram: bool | None = None

    # The bytes of columns that a work-group updates in the time of a meeting: a barrier, or where
    # work-groups cannot wait for each other, a launch. No share of a matrix is made smaller.
    share_bytes: int = 16 << 10
    lone_bytes: int = 160 << 10
    terms_per_lane: int = 32
    polled_terms: int = 7
    runs_per_item: int = 8
    sector_rows: int = 4
    relaunched_share_bytes: int = 256 << 10
    # And the bytes of all their terms that each reads in the time of a second meeting.
    terms_bytes: int = 192 << 10
    # Lanes that read a whole sector of a column in global memory.
    sector_lanes: int = 8

    # Of an input whose U and V share their launches. A larger one has no room for both at once.
    paired_bytes: int = 8 << 20
    # Of the panels in which a full U is formed, if that is more than the input.
    panel_bytes: int = 32 << 20


TUNING = Tuning()
