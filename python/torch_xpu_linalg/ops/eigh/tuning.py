"""The eigensolver's thresholds: for CUDA from sweeps on an H200. No Intel GPU has timed any."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)  # which is quick to hash
class Tuning:
    # The sides that the Jacobi kernel is compiled for, and the bytes that a matrix of that side may
    # have, for it and its vectors to stay in a work-item's registers.
    jacobi_sides: tuple[int, ...] = (4, 8)
    jacobi_bytes: int = 256
    intel_jacobi_sides: tuple[int, ...] = (4, 6)  # with 8, the A770 spills 5888 bytes a thread
    # QL is a chain of about n² rotations, which beyond this side takes longer than the launches of
    # divide and conquer.
    on_chip_side: int = 32
    # Up to so many matrices for each multiprocessor, a work-group's divide and conquer ends before
    # that chain does, if local memory holds them at once. It has so many lanes for each row.
    few_matrices: int = 4
    few_lanes: int = 4
    # Of the kernels in which no work-item waits for another sub-group's.
    group_size: int = 128
    # Work-items that keep a multiprocessor busy, over all its work-groups.
    busy_items: int = 512
    # The same for bisection, where a team's lanes find only the logarithm of their number in bits.
    bisecting_items: int = 256

    # Divide and conquer: the rows of a leaf, and of a block that one work-group solves. That has so
    # many lanes for each row if it has its multiprocessor to itself, and if not.
    leaf_side: int = 8
    block_side: int = 64
    idle_lanes: int = 8
    crowded_lanes: int = 2

    # The most local memory of a work-group that keeps its columns there through the reduction.
    resident_bytes: int = 1 << 20
    # Up to so many bytes, one such work-group is faster than cooperating ones. They get at least
    # the second each.
    lone_bytes: int = 160 << 10
    resident_share_bytes: int = 16 << 10
    # The part of the columns that must be on chip, for the traffic of the rest to cost less than
    # the blocked reduction. That is slow on one matrix, for which it meets twice in a step.
    least_kept: float = 0.7
    least_kept_of_one: float = 0.3
    # The runs of a pass for each work-item, since every further sub-group repeats a step's scalar
    # work. A work-group that has its multiprocessor to itself is not made smaller than the second.
    runs_per_item: int = 16
    idle_items: int = 256

    # Work-groups of the blocked reduction on a multiprocessor: one reads while another forms its
    # reflector.
    resident_groups: int = 2
    # The bytes of a triangle that others must take off a work-group to outweigh two exchanges in
    # each step: barriers, or where work-groups cannot wait for each other, launches.
    shared_bytes: int = 1 << 20
    relaunched_bytes: int = 4 << 20
    # The most lanes that add up one entry of A·v. More would read parts of a sector.
    row_lanes: int = 8
    # The terms for each lane of a team, in a long sum and in writing a merge's vectors.
    terms_per_lane: int = 32
    rows_per_lane: int = 32

    # On CUDA, values alone go through a band from this side, and so many bytes in a batch, which
    # the multiprocessors no longer hold. That is 1.2 to 3.8 times as fast on an H100.
    two_stage: bool | None = None  # overrules those
    two_stage_side: int = 256
    two_stage_bytes: int = 36 << 20

    # On CUDA, stock takes up to this side in one batched routine,
    stock_batched_side: int = 32
    # whose workspace is 4 GiB for 16,384 3×3 matrices, and which fails from about 65,000.
    huge_batch: int = 1 << 15
    # Before torch 2.12 it loops over larger matrices, at 0.8 ms each for 64 rows and 11 ms for 1024
    # on an H100. A batch of 16 should then be ours even where double precision is slow.
    looped_batch: int = 16
    looped_side: int = 1024


TUNING = Tuning()
