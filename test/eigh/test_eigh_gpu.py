"""What only an NVIDIA GPU can show of the eigensolver: races, streams, graphs and memory."""

import pytest
import torch
from spectra import assert_eigh_gate, assert_values_agree, hard, ours

from support import DTYPES, name_of, ran_on, randn
from support.streams import assert_follows_the_stream_and_never_waits, assert_replays_in_a_graph
from torch_xpu_linalg.ops.eigh import sytd2
from torch_xpu_linalg.ops.eigh.tuning import TUNING
from torch_xpu_linalg.portable import limits

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

CUDA = torch.device("cuda")
REGIMES = {
    "tiny": (999, 7),
    "few": (20, 31),
    "on_chip": (2000, 27),
    "resident": (2, 1030),
    "streamed": (140, 361),
    "shared": (12, 1030),
}
regimes = pytest.mark.parametrize("regime", REGIMES)


def matrices(regime, seed=0):
    batch, n = REGIMES[regime]
    a = randn((batch, n, n), seed=seed)
    a[0] = hard("glued_wilkinson", n, a.dtype)
    return a.cuda()


def solved(a, regime):
    with ours(CUDA, regime):
        alone = torch.linalg.eigvalsh(a)  # which may go through a band
        return *torch.linalg.eigh(a), alone


@regimes
def test_the_same_bits_within_the_gate(regime):
    a = matrices(regime)
    expected = solved(a, regime)
    assert_eigh_gate(a, *expected[:2])
    assert_values_agree(expected[2], expected[0])
    for _ in range(3):
        assert all(map(torch.equal, solved(a, regime), expected))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize(("batch", "n"), [(300, 390), (1, 4500)])
def test_values_alone_through_a_band(batch, n, dtype):
    for fill in torch.ones, torch.rand, torch.randn:
        a = fill(batch, n, n, dtype=dtype, device=CUDA)
        with ours(CUDA, "two_stage"):
            alone = torch.linalg.eigvalsh(a)
        assert_values_agree(alone, torch.linalg.eigh(a).eigenvalues)


@pytest.mark.parametrize(("batch", "n"), [(140, 261), (9, 1000), (1, 3001)])
def test_resident_matrices_that_spill_from_local_memory(batch, n):
    a = randn((batch, n, n)).cuda()
    assert sytd2.plan(limits(a.device), TUNING, a.dtype, batch, n).spilled
    expected = solved(a, "resident")
    assert_eigh_gate(a[:2], *(x[:2] for x in expected[:2]))
    assert all(map(torch.equal, solved(a, "resident"), expected))


@regimes
def test_follows_the_current_stream_and_never_waits(regime):
    assert_follows_the_stream_and_never_waits(lambda a: solved(a, regime), matrices(regime))


@regimes
def test_inside_a_graph_capture(regime):
    assert_replays_in_a_graph(lambda a: solved(a, regime), matrices(regime), matrices(regime, 1))


def test_a_million_tiny_matrices_are_ours_by_default_and_need_no_workspace():
    a = torch.randn(1_000_000, 3, 3, device=CUDA)
    torch.cuda.reset_peak_memory_stats()
    with ran_on("triton", "_linalg_eigh"):
        values, vectors = torch.linalg.eigh(a)
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    assert_eigh_gate(a[::97], values[::97], vectors[::97])


def test_workspace_is_at_most_four_times_the_input():
    a = torch.randn(1000, 260, 260, device=CUDA)
    torch.cuda.reset_peak_memory_stats()
    with ours(CUDA):
        values, vectors = torch.linalg.eigh(a)
    workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert workspace <= 4 * a.nbytes + (64 << 20)
    assert_eigh_gate(a[-2:], values[-2:], vectors[-2:])
