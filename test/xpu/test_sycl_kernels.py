"""Our SYCL kernels under an Intel GPU's limits: 64 KiB of local memory, sub-groups of 16 and 32.

The host device's own limits give a work-group one sub-group, so only these tests meet the barriers.
"""

import ctypes
import math
import struct
from contextlib import contextmanager

import pytest
import torch

import torch_xpu_linalg as txl
from support import (
    DTYPES,
    FAMILIES,
    assert_gate,
    assert_matches_cpu,
    make,
    name_of,
    ran_on,
    randn,
    well_conditioned,
)
from torch_xpu_linalg import _devices
from torch_xpu_linalg.xpu import _library

# Each is in its regime for every dtype and sub-group size. None is a multiple of a tile.
SHAPES = [
    ("tiny", (4, 3)),
    ("tiny", (2, 5)),
    ("small", (67, 37)),
    ("small", (21, 70)),
    ("tall", (1040, 11)),  # The last block of rows may be shorter than it is wide.
    ("tall", (1100, 45)),
    ("medium", (290, 131)),
    ("medium", (35, 140)),
]
ONE_OF_EACH = SHAPES[::2]

each_shape = pytest.mark.parametrize(("regime", "shape"), SHAPES, ids=name_of)
each_regime = pytest.mark.parametrize(("regime", "shape"), ONE_OF_EACH, ids=name_of)


@pytest.fixture(params=[16, 32], ids="lanes{}".format)
def device(request):
    device = torch.device("xpu") if torch.xpu.is_available() else txl.host_device()
    library = _library.for_device(device)
    library.call("txl_force_limits", ctypes.c_int64(64 << 10), ctypes.c_int64(request.param))
    yield device
    library.call("txl_force_limits", ctypes.c_int64(0), ctypes.c_int64(0))


@pytest.fixture(params=DTYPES, ids=name_of)
def dtype(request, device):
    if not _devices.supports(device, request.param):
        pytest.skip("this GPU has no double precision")
    return request.param


@contextmanager
def on_sycl(regime=None):
    """Force our kernels, and assert that they ran, the first of them in this regime."""
    with txl.use_backend("sycl"), ran_on("sycl") as calls:
        yield
    assert regime is None or f": {regime} matrices" in calls[0].reason


@each_shape
def test_every_family_passes_the_gate(device, dtype, regime, shape):
    a = torch.cat([make(family, (1, *shape), dtype) for family in FAMILIES])
    with on_sycl(regime):
        q, r = torch.linalg.qr(a.to(device))
    assert_gate(a, q.cpu(), r.cpu())


@each_shape
def test_geqrf_matches_the_cpu(device, dtype, regime, shape):
    # 37 tiny matrices leave the last sub-group part empty.
    a = well_conditioned((37 if regime == "tiny" else 2, *shape), dtype)
    with on_sycl(regime):
        result = torch.geqrf(a.to(device))
    assert_matches_cpu(result, torch.geqrf(a))


def foreign_reflectors(shape, count, dtype):
    """Vectors under NaN, which nothing may read, with a tau that makes no unitary matrix."""
    v = randn((2, *shape), dtype) / math.sqrt(shape[0])
    tau = randn((2, count), dtype, seed=1) / 4
    tau[:, 1] = 0
    unread = torch.ones(shape, dtype=torch.bool).triu() | (torch.arange(shape[1]) >= count)
    return v, v.masked_fill(unread, math.nan), tau


@each_regime
@pytest.mark.parametrize("spare_columns", [0, 1])
def test_orgqr_takes_any_reflectors(device, dtype, regime, shape, spare_columns):
    clean, v, tau = foreign_reflectors(shape, shape[1] - spare_columns, dtype)
    with on_sycl(regime):
        q = torch.linalg.householder_product(v.to(device), tau.to(device))
    assert_matches_cpu(q, torch.linalg.householder_product(clean, tau))


@each_regime
@pytest.mark.parametrize("left", [True, False])
def test_ormqr_takes_any_reflectors(device, dtype, regime, shape, left):
    clean, v, tau = foreign_reflectors(shape, shape[1], dtype)
    vectors = 3 if regime == "tiny" else 9
    other = randn((2, shape[0], vectors) if left else (2, vectors, shape[0]), dtype, seed=2)
    for adjoint in (False, True):
        with on_sycl(regime):
            result = torch.ormqr(v.to(device), tau.to(device), other.to(device), left, adjoint)
        assert_matches_cpu(result, torch.ormqr(clean, tau, other, left, adjoint))


@each_regime
def test_a_triangle_is_left_alone(device, dtype, regime, shape):
    a = randn((3, *shape), dtype).triu()
    diagonal = a.diagonal(dim1=1, dim2=2)
    diagonal.copy_(diagonal.real.clone())
    a[1] = 0
    a[2, :, 1] = 0
    with on_sycl(regime):
        packed, tau = torch.geqrf(a.to(device))
    assert torch.equal(packed.cpu(), a)
    assert not tau.cpu().any()


@each_regime
def test_only_an_exactly_zero_tail_gives_tau_zero(device, dtype, regime, shape):
    a = torch.eye(*shape, dtype=dtype).repeat(3, 1, 1)
    a[0, -1, 0] = torch.finfo(dtype).tiny * 2**20  # Its square underflows.
    a[1, :2, :2] = torch.tensor([[3, 1], [4, 2]])  # Column 1's tail is zero after the first step.
    a[2, :2, :2] = torch.tensor([[0, 1], [2, 0]])  # A tie: the pivot has no sign of its own.
    with on_sycl(regime):
        packed, tau = torch.geqrf(a.to(device))
    expected = torch.geqrf(a)
    assert_matches_cpu((packed, tau), expected)
    assert torch.equal(tau.cpu() == 0, expected.tau == 0)


@each_regime
def test_nan_and_inf_stay_in_their_matrix(device, dtype, regime, shape):
    clean = randn((4, *shape), dtype)
    dirty = clean.clone()
    dirty[1, 1:, 0] = 0
    dirty[1, -1, 0] = math.nan  # The only entry of its tail that is not zero.
    dirty[2, 1, 1] = math.inf
    with on_sycl(regime):
        results = [torch.linalg.qr(a.to(device)) for a in (clean, dirty)]
    for before, after in zip(*results, strict=True):
        assert torch.equal(before.cpu()[[0, 3]], after.cpu()[[0, 3]])
        assert not after.cpu()[1:3].isfinite().flatten(1).all(1).any()


@pytest.mark.parametrize("rows", [1100, 2100])
def test_tsqr_keeps_nearly_dependent_reflectors_orthogonal(device, dtype, rows):
    """Both inputs lead to a Helmert matrix, whose reflectors all point much the same way."""
    differences = torch.eye(rows, 32, dtype=dtype) - torch.eye(rows, 32, dtype=dtype).roll(1, 0)
    a = torch.stack([torch.ones_like(differences), differences])
    with on_sycl("tall"):
        q, r = torch.linalg.qr(a.to(device))
    assert_gate(a, q.cpu(), r.cpu())


def test_a_deep_tsqr_tree_passes_the_gate(device, dtype):
    """With three levels or more, and long sums whose terms all have one sign."""
    a = torch.cat([make(name, (1, 33_000, 32), dtype) for name in ("one_sign", "low_rank")])
    with on_sycl("tall"):
        q, r = torch.linalg.qr(a.to(device))
    assert_gate(a, q.cpu(), r.cpu())


@each_regime
def test_launches_do_not_grow_with_the_batch(device, regime, shape):
    def launches_for(batch):
        count = _library.for_device(device).cdll.txl_kernel_launches
        a, before = randn((batch, *shape)).to(device), count()
        with on_sycl(regime):
            packed, tau = torch.geqrf(a)
            torch.linalg.householder_product(packed, tau)
            torch.ormqr(packed, tau, a)
        return count() - before

    assert launches_for(1) == launches_for(40) >= 3


def capabilities(cache_entry):
    """SPIR-V lists them first, as two-word OpCapability instructions after a five-word header."""
    spirv = cache_entry.read_bytes().partition(b"\n")[2]
    pairs = struct.iter_unpack("<II", spirv[20:420])
    return {operand for instruction, operand in pairs if instruction == 2 << 16 | 17}


def test_only_double_kernels_need_float64(device, dtype):
    with on_sycl():
        for _, shape in ONE_OF_EACH:
            torch.linalg.qr(randn(shape, dtype).to(device))
    double = dtype.to_real() == torch.float64
    label = f"_REAL_{'double' if double else 'float'}_COMPLEX_{int(dtype.is_complex)}_"
    for source in ("Tiny", "Group", "Blocked"):
        entries = list((txl.xpu.cache_directory() / "kernels").glob(f"{source}_cpp{label}*"))
        assert entries
        float64 = 10
        assert all((float64 in capabilities(entry)) == double for entry in entries)
