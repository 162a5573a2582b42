"""A sum over programs that run at the same time, through a mailbox in global memory.

Each 64-bit word carries 32 bits of a value and the number of its round, so a word proves its own
freshness and no fence is needed. Rounds alternate between two slots: a program can be at most one
round ahead of its slowest peer. The mailbox starts as zeros, and rounds count from 1.
"""

import triton
import triton.language as tl

from .layout import blocked, index, relayout

VALUES = tl.constexpr(64)
SLOT = tl.constexpr(2 * VALUES)  # words: a float64 takes two


@triton.jit
def sum_over_peers(
    x: tl.tensor,
    mailbox: tl.tensor,
    rank: tl.tensor,
    peers: tl.tensor,
    round: tl.tensor,
    WARPS: tl.constexpr,
    GLUON: tl.constexpr,
    LAYOUT: tl.constexpr,
) -> tl.tensor:
    """The sum of every peer's ``x`` [1, VALUES], added in rank order: the same bits in each."""
    WORDS: tl.constexpr = x.dtype.primitive_bitwidth // 32
    POLLED: tl.constexpr = 16
    SPREAD: tl.constexpr = blocked(GLUON, (1, 2), (1, 32), (WARPS, 1))
    mailbox += round % 2 * SLOT
    stamp = round.to(tl.int64) << 32

    own = mailbox + rank * (2 * SLOT) + index(VALUES, 1, 2, LAYOUT)
    if WORDS == 1:
        tl.store(own, stamp | x.to(tl.uint32, bitcast=True).to(tl.int64))
    else:
        bits = x.to(tl.int64, bitcast=True)
        tl.store(own, stamp | (bits & 0xFFFFFFFF))
        tl.store(own + VALUES, stamp | (bits >> 32 & 0xFFFFFFFF))

    peer, value = index(POLLED, 0, 2, SPREAD), index(VALUES, 1, 2, SPREAD)
    total = ((peer + value) * 0).to(x.dtype)
    for first in range(0, peers, POLLED):
        theirs = mailbox + (first + peer) * (2 * SLOT) + value
        present = first + peer < peers
        low = ((peer + value) * 0).to(tl.int64)
        high = low
        stale = 1
        while stale != 0:
            low = tl.load(theirs, present, stamp, volatile=True)
            high = tl.load(theirs + VALUES, present, stamp, volatile=True) if WORDS == 2 else low
            late = ((low ^ stamp) | (high ^ stamp)) >> 32
            stale = tl.max(tl.reshape(late.to(tl.int32), [POLLED * VALUES]), 0)
        if WORDS == 1:
            total += low.to(tl.int32).to(x.dtype, bitcast=True)
        else:
            total += (high << 32 | (low & 0xFFFFFFFF)).to(x.dtype, bitcast=True)
    by_warp = tl.sum(tl.reshape(total, [POLLED // WARPS, WARPS, VALUES]), 0)
    return tl.sum(relayout(by_warp, LAYOUT), 0, keep_dims=True)
