"""The SVD's thresholds. Those for CUDA are from sweeps on an H200; no Intel GPU has timed any."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)  # which is quick to hash
class Tuning:
    # Jacobi's sweeps take about eight times the arithmetic of bidiagonalisation, which beyond this
    # side costs more than the launches of divide and conquer.
    jacobi_side: int = 64
    # With more rows, its two QR factorisations outweigh the launches of one blocked QR before it.
    jacobi_rows: int = 128
    # Longer columns take more lanes, each of which repeats a rotation's scalar work. That counts in
    # a batch that keeps the device busy. Its matrices are bidiagonalised if R's columns have more
    # runs than the first number. They are factored first if their own have more than the second,
    # and they have as many columns as the third.
    crowded_runs: int = 32
    tall_runs: int = 16
    tall_columns: int = 16
    # The runs of a column that a lane holds. It has three columns in its registers at once. Intel's
    # GPUs without double precision have half the registers for each lane.
    most_runs: int = 4
    most_narrow_runs: int = 2
    # Up to so many, one lane takes a matrix of a few columns. Longer ones it would read too slowly.
    most_runs_alone: int = 2

    # Whether larger matrices in single precision go by their Gram matrix in double precision. By
    # default, wherever that is fast.
    by_gram: bool | None = None
    # The rows for each column up to which its passes over A cost less than a QR before them.
    gram_aspect: int = 4

    # Up to so many bytes, bidiagonalisation is faster in one work-group than in cooperating ones.
    lone_bytes: int = 160 << 10
    # The least share of one of those. Where an exchange takes a launch, it is the second.
    share_bytes: int = 16 << 10
    relaunched_share_bytes: int = 256 << 10
    # The runs of a pass for each work-item, and the rows of a vector. Every further sub-group
    # repeats a step's scalar work.
    runs_per_item: int = 8
    rows_per_item: int = 2
    least_items: int = 128
    # Work-items that keep a multiprocessor busy, and fill its registers. They are divided among the
    # matrices that its local memory holds, each with so many vectors.
    busy_items: int = 512
    vectors_beside: int = 16
    # The most runs for each lane of a column's team.
    runs_per_lane: int = 32
    # The most lanes that share a row's sum.
    most_splits: int = 8
    # The work-groups whose terms each adds for itself in the time of a second exchange: as many as
    # one trip through the cache brings, or where that exchange is a launch, so many bytes.
    polled_terms: int = 7
    terms_bytes: int = 192 << 10
    # The lanes that read a whole sector of a column in global memory, and the rows that fill one of
    # the mail.
    sector_lanes: int = 8
    sector_rows: int = 4

    # Of an input whose U and V share their launches. A larger one has no room for both at once.
    paired_bytes: int = 8 << 20
    # Of the panels in which a full U is formed, if that is more than the input.
    panel_bytes: int = 32 << 20


TUNING = Tuning()
