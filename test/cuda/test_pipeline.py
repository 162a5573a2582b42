"""The pipeline of thread blocks: on the GPU, or else in lockstep."""

import pytest
import torch
from plans import slow, tune

from support import (
    DTYPES,
    FAMILIES,
    KNOWN_ANSWERS,
    LAYOUTS,
    assert_gate,
    assert_matches_cpu,
    make,
    name_of,
    randn,
    well_conditioned,
)
from torch_xpu_linalg.ops.qr.cuda.tuning import QrTuning

f32, f64, c64, c128 = DTYPES


@pytest.fixture(autouse=True)
def idle_device(machine):
    machine.pretend(multiprocessors=132, tuning=())
    tune(machine, QrTuning, tiny_tiles=(), pipelined_q_cols=1000)


@pytest.fixture(params=["q_by_rows", "q_by_columns"])
def either_q(request, machine):
    tune(machine, QrTuning, q_rows_load=1e9 * (request.param == "q_by_rows"), q_rows_least_cols=0)


def qr(machine, a, mode="reduced"):
    results = machine(torch.linalg.qr, a, mode=mode)
    assert machine.regime == "pipelined"
    assert machine.kernels <= {"pipeline_kernel", "copy_kernel"}
    return results


@pytest.mark.covering
@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
@pytest.mark.parametrize("shape", [(3, 70, 20), (21, 45), (133, 130), (45, 3)], ids=name_of)
def test_has_lapacks_factors_and_reflectors(machine, either_q, shape, mode, dtype):
    a = well_conditioned(shape, dtype)
    assert_matches_cpu(qr(machine, a, mode), torch.linalg.qr(a, mode=mode))
    assert_matches_cpu(machine(torch.geqrf, a), torch.geqrf(a))


@pytest.mark.parametrize(
    ("rows", "dtype"),
    [
        (520, f32),
        *(slow(rows, dtype) for rows in (300, 1000) for dtype in DTYPES),
        slow(2047, c128),
        slow(2500, f64),
    ],
    ids=name_of,
)
def test_long_columns(machine, rows, dtype):
    a = torch.stack([make(family, (rows, 18), dtype) for family in ("normal", "ones")])
    assert_gate(a, *qr(machine, a))


@pytest.mark.parametrize("dtype", DTYPES, ids=name_of)
def test_gate(machine, either_q, dtype):
    a = torch.stack([make(family, (50, 26), dtype) for family in FAMILIES])
    assert_gate(a, *qr(machine, a))


@pytest.mark.parametrize("dtype", [f32, *map(slow, DTYPES[1:])], ids=name_of)
def test_wider_tiles_on_a_busy_device(machine, dtype):
    a = torch.stack([make(family, (140, 37), dtype) for family in FAMILIES])
    qr(machine, a[:1])
    idle = machine.launches[-1].variant
    machine.pretend(multiprocessors=2)
    assert_gate(a, *qr(machine, a))
    assert (
        machine.launches[-1].variant["ROWS"] * machine.launches[-1].variant["COLS"]
        > idle["ROWS"] * idle["COLS"]
    )


@pytest.mark.parametrize("dtype", [f64, slow(c128), slow(f32)], ids=name_of)
@pytest.mark.parametrize("rows", [134, slow(150), slow(333)])
def test_block_reflectors_can_form_the_q_of_a_constant_matrix(machine, rows, dtype):
    a = torch.full((rows, 29), 1e-10, dtype=dtype)
    packed, tau = machine(torch.geqrf, a)
    assert machine.regime == "pipelined"
    assert_gate(a, machine(torch.orgqr, packed, tau), packed[:29].triu())


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answers(machine, name):
    known = KNOWN_ANSWERS[name]
    a = torch.nn.functional.pad(known.input(), (0, 0, 0, 197))
    q, r = qr(machine, a)
    known.check(q=q[: len(known.a)], r=r, tau=machine(torch.geqrf, a)[1])


@pytest.mark.parametrize("dtype", [f32, c128], ids=name_of)
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_poison_spares_earlier_columns_and_other_matrices(machine, either_q, poison, dtype):
    a = randn((2, 150, 140 if dtype == f32 else 20), dtype)[..., :128]
    clean, first = qr(machine, a), a.shape[-1] - 7
    a[1, 7, first] = poison
    for result, expected in zip(qr(machine, a), clean, strict=True):
        assert torch.equal(result[0], expected[0])
        assert torch.equal(result[1, :, :first], expected[1, :, :first])
        assert result[1, :, first:].isnan().any(0).all()


@pytest.mark.parametrize("dtype", [f32, c64], ids=name_of)
def test_layouts(machine, dtype):
    a = well_conditioned((2, 40, 12), dtype)
    expected = machine(torch.geqrf, a)
    for layout in LAYOUTS.values():
        results = machine(lambda x, layout=layout: torch.geqrf(layout(x)), a)
        assert all(map(torch.equal, results, expected))


@pytest.mark.parametrize(
    ("shape", "dtype", "load"),
    [((101, 90), f64, 0.1), ((2, 50, 75), c64, 0.2), slow((150, 141), c128, 0.6)],
    ids=name_of,
)
def test_panels_of_a_larger_matrix(machine, shape, dtype, load):
    pipelines = tuple(x._replace(whole_work=0, whole_cols=0) for x in QrTuning.pipelines)
    tune(machine, QrTuning, pipelines=pipelines, pipeline_load=load)
    a = well_conditioned(shape, dtype)
    assert_matches_cpu(machine(torch.geqrf, a), torch.geqrf(a))
    assert {"pipeline_kernel", "block_factor_kernel"} <= machine.kernels
