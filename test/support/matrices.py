"""Seeded test matrices, made on the CPU, and the memory layouts that callers bring them in."""

import math

import torch

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]


def name_of(value):
    """A short pytest id for a dtype or a shape."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).removeprefix("torch.")


def randn(shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def well_conditioned(shape, dtype=torch.float32, seed=0):
    """Pivots stay far from zero, so that every correct code chooses the same signs."""
    a = randn(shape, dtype, seed)
    diagonal = a.diagonal(dim1=-2, dim2=-1)
    diagonal += 3 * math.sqrt(max(shape[-2:])) * diagonal.real.sign()
    return a


def make(family, shape, dtype=torch.float32, seed=0):
    """A batch from one of ``FAMILIES``."""
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return FAMILIES[family](randn(shape, wide, seed), torch.finfo(dtype)).to(dtype).contiguous()


def _decades(info):
    """An exponent whose square is far outside the dtype's range."""
    return 200 if info.bits == 64 else 30


def _grades(count, low, high):
    return torch.logspace(low, high, count, dtype=torch.float64)


def _with_condition(a, condition):
    k = min(a.shape[-2:])
    left, right = torch.linalg.qr(a).Q, torch.linalg.qr(a.mH.flip(-1)).Q
    return (left * _grades(k, 0, -math.log10(condition))) @ right.mH


def _low_rank(a, info):
    rank = max(1, min(a.shape[-2:]) // 4)
    return a[..., :rank] @ a[..., :rank, :]


def _zero_columns(a, info):
    a[..., ::3] = 0
    return a


def _zero_rows(a, info):
    a[..., : a.shape[-2] * 2 // 3, :] = 0
    return a


def _graded_rows(a, info):
    return a * _grades(a.shape[-2], _decades(info) / 2, -_decades(info) / 2)[:, None]


def _tiny_tails(a, info):
    return a.triu() + a.tril(-1) * 10.0 ** -_decades(info)


def _kahan(a, info):
    m, n = a.shape[-2:]
    upper = torch.eye(m, n, dtype=a.dtype) - 0.3 * torch.ones_like(a).triu(1)
    return (upper * 0.95 ** torch.arange(m).clamp(max=n)[:, None]).flip(-2)


def _one_hard(a, info):
    batch = a.view(-1, *a.shape[-2:])
    batch[len(batch) // 2] = 10.0 ** -(_decades(info) / 2)
    return a


# Each turns a double-precision normal batch into the family's, given the target's ``finfo``.
FAMILIES = {
    "normal": lambda a, info: a,
    "condition_1e3": lambda a, info: _with_condition(a, 1e3),
    "nearly_singular": lambda a, info: _with_condition(a, 1 / info.eps),
    "low_rank": _low_rank,
    "zero": lambda a, info: torch.zeros_like(a),
    "zero_columns": _zero_columns,
    "zero_rows": _zero_rows,
    "repeated_columns": lambda a, info: a[..., torch.arange(a.shape[-1]) // 2],
    "nearly_parallel": lambda a, info: a[..., :1] + math.sqrt(info.eps) * a,
    "graded_columns": lambda a, info: a * _grades(a.shape[-1], -_decades(info), _decades(info)),
    "graded_rows": _graded_rows,
    "graded_rows_rising": lambda a, info: _graded_rows(a, info).flip(-2),
    "one_sign": lambda a, info: (1 + 0.25 * a.abs()).to(a.dtype),
    "ones": lambda a, info: torch.ones_like(a),
    "huge": lambda a, info: a * 10.0 ** _decades(info),
    "tiny": lambda a, info: a * 10.0 ** -_decades(info),
    "triangular": lambda a, info: a.triu(),
    "tiny_tails": _tiny_tails,
    "kahan": _kahan,
    "one_hard": _one_hard,
}


def _padded(x, pad, step):
    """``x`` as a view into a larger tensor of NaN, which a stray read would bring in."""
    room = x.new_full([size * step + pad for size in x.shape], math.nan)
    return room[(slice(pad, None, step),) * x.dim()].copy_(x)


def _unaligned(x):
    return x.new_full((x.numel() + 1,), math.nan)[1:].view(x.shape).copy_(x)


def _reversed_strides(x):
    order = list(reversed(range(x.dim())))
    return x.permute(order).contiguous().permute(order)


# Each keeps the values and the device of a tensor of two or more dimensions.
LAYOUTS = {
    "row_major": lambda x: x.contiguous(),
    "column_major": lambda x: x.mT.contiguous().mT,
    "batch_last": _reversed_strides,
    "sliced": lambda x: _padded(x, pad=1, step=1),
    "strided": lambda x: _padded(x, pad=0, step=2),
    "unaligned": _unaligned,
    "unaligned_column_major": lambda x: _unaligned(x.mT).mT,
    "conjugated": lambda x: x.conj().resolve_conj().conj(),
    "adjoint": lambda x: x.mH.contiguous().resolve_conj().mH,
    "negated": lambda x: torch._neg_view(-x),
}
