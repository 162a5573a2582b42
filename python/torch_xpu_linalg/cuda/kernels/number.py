"""Arithmetic on real and complex tensors alike. A number is the tuple (re,) or (re, im)."""

from typing import TypeAlias

import triton
import triton.language as tl

from .layout import choose, relayout, take

Number: TypeAlias = tl.tuple


@triton.jit
def load(pointer: tl.tensor, mask: tl.tensor, PARTS: tl.constexpr) -> Number:
    if PARTS == 1:
        return (tl.load(pointer, mask, 0.0),)
    else:
        return tl.load(pointer, mask, 0.0), tl.load(pointer + 1, mask, 0.0)


@triton.jit
def store(pointer: tl.tensor, x: Number, mask: tl.tensor) -> None:
    for part in tl.static_range(len(x)):
        tl.store(pointer + part, x[part], mask)


@triton.jit
def store_real_form(pointer: tl.tensor, ld: tl.tensor, x: Number, mask: tl.tensor) -> None:
    """Store x, and for complex x store i·x one column on: the real matrix that multiplies by x."""
    store(pointer, x, mask)
    if len(x) == 2:
        store(pointer + ld, (-x[1], x[0]), mask)


@triton.jit
def cast(x: Number, DTYPE: tl.constexpr) -> Number:
    return [part.to(DTYPE) for part in x]


@triton.jit
def conj(x: Number) -> Number:
    if len(x) == 1:
        return x
    else:
        return x[0], -x[1]


@triton.jit
def add(x: Number, y: Number) -> Number:
    if len(x) == 1:
        return (x[0] + y[0],)
    else:
        return x[0] + y[0], x[1] + y[1]


@triton.jit
def sub(x: Number, y: Number) -> Number:
    if len(x) == 1:
        return (x[0] - y[0],)
    else:
        return x[0] - y[0], x[1] - y[1]


@triton.jit
def mul(x: Number, y: Number) -> Number:
    if len(x) == 1:
        return (x[0] * y[0],)
    else:
        return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


@triton.jit
def sub_mul(a: Number, x: Number, y: Number) -> Number:
    """a − x·y, in fused multiply-adds."""
    if len(x) == 1:
        return (a[0] - x[0] * y[0],)
    else:
        return a[0] - x[0] * y[0] + x[1] * y[1], a[1] - x[0] * y[1] - x[1] * y[0]


@triton.jit
def inner(x: Number, y: Number, AXIS: tl.constexpr) -> Number:
    """Σ conj(x)·y along an axis, which is kept."""
    return total(mul(conj(x), y), AXIS)


@triton.jit
def total(x: Number, AXIS: tl.constexpr) -> Number:
    return [tl.sum(part, AXIS, keep_dims=True) for part in x]


@triton.jit
def scaled(x: Number, factor: tl.tensor) -> Number:
    return [part * factor for part in x]


@triton.jit
def select(condition: tl.tensor, x: Number, y: Number) -> Number:
    if len(x) == 1:
        return (tl.where(condition, x[0], y[0]),)
    else:
        return tl.where(condition, x[0], y[0]), tl.where(condition, x[1], y[1])


@triton.jit
def masked(condition: tl.tensor, x: Number) -> Number:
    return [tl.where(condition, part, 0.0) for part in x]


@triton.jit
def with_real(condition: tl.tensor, value: tl.tensor, x: Number) -> Number:
    """x, with the real ``value`` where the condition holds."""
    if len(x) == 1:
        return (tl.where(condition, value, x[0]),)
    else:
        return tl.where(condition, value, x[0]), tl.where(condition, 0.0, x[1])


@triton.jit
def square(x: Number) -> tl.tensor:
    """|x|²."""
    if len(x) == 1:
        return x[0] * x[0]
    else:
        return x[0] * x[0] + x[1] * x[1]


@triton.jit
def magnitude(x: Number) -> tl.tensor:
    """|x| to within √2, with no overflow."""
    if len(x) == 1:
        return tl.abs(x[0])
    else:
        return tl.maximum(tl.abs(x[0]), tl.abs(x[1]))


@triton.jit
def sliced(x: Number, position: tl.tensor, positions: tl.tensor, AXIS: tl.constexpr) -> Number:
    return [take(part, position, positions, AXIS) for part in x]


@triton.jit
def column(x: Number, group: tl.tensor, lane: tl.tensor, G: tl.constexpr, at: tl.tensor) -> Number:
    """Column ``at`` of group G, from a tile whose axes 1 and 2 are the groups and their lanes."""
    return sliced([choose(part, group == G, 1) for part in x], at, lane, 2)


@triton.jit
def moved(x: Number, LAYOUT: tl.constexpr) -> Number:
    return [relayout(part, LAYOUT) for part in x]
