"""``verify``'s samples reach all of the CUDA half, and a broken kernel makes them fail."""

import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from plans import CARDS, KERNELS, without_pipeline

import torch_xpu_linalg as txl
from support.cuda_machine import differentiating_on_cpu
from torch_xpu_linalg._core.dtypes import LAPACK_DTYPES
from torch_xpu_linalg._core.sample import Case
from torch_xpu_linalg.cli.verify import check_regimes
from torch_xpu_linalg.cuda import launch
from torch_xpu_linalg.ops.declared import samples_by_op

SAMPLES = [sample for each in samples_by_op("cuda").values() for sample in each[1:]]
# Those whose regime the planner decides, rather than the data, or a card's memory or float64.
PORTABLE = "qr_piv", "_linalg_eigh", "_linalg_svd"
PLANNED = [x for x in SAMPLES if x.half == "cuda" and x.op not in PORTABLE]


@pytest.fixture
def check(machine, monkeypatch):
    """``verify``'s check. Only its calls are routed, so that its references stay LAPACK's."""
    bind = Case.bind

    @contextmanager
    def routed():
        with differentiating_on_cpu(), machine.routed():
            yield

    monkeypatch.setattr(Case, "bind", lambda *args: routed()(bind(*args)))
    return lambda samples: check_regimes(samples, torch.device(machine.device))


def unchecked(sample):
    return replace(sample, make=lambda *args: replace(sample.make(*args), check=lambda _: None))


def test_every_regime_has_a_sample_in_each_dtype():
    sources = Path(txl.__file__).parent.glob("ops/*/cuda/*.py")
    regimes = {x for path in sources for x in re.findall(r'Regime\("(\w+)"', path.read_text())}
    assert {"tiny", "blocked", "tall"} <= regimes
    for regime in regimes:
        dtypes = {dtype for x in SAMPLES if x.regime == regime for dtype in x.dtypes}
        assert dtypes == set(LAPACK_DTYPES), regime


@pytest.mark.parametrize(("card", "unused"), [("H100", set()), ("RTX4060", {"gram_panel_kernel"})])
def test_plans_are_in_their_regimes_and_hold_every_kernel(
    machine, check, monkeypatch, card, unused
):
    planned = set()

    class NeverLaunched:
        def __init__(self, index, schedule):
            self.regime, self.multiprocessors = schedule.regime, 0
            planned.update(each.variant.kernel for each in schedule.launches)

        def __call__(self, tensors):
            """Identities, so that a driver that reads a factor finds nothing wrong with it."""
            for x in tensors:
                x.zero_()
                if x.dim() > 1:
                    x.diagonal(dim1=-2, dim2=-1).fill_(1)

    machine.facts = CARDS[card]._replace(capability=machine.facts.capability)  # for NVRTC
    monkeypatch.setattr(launch, "Program", NeverLaunched)
    found = check(map(unchecked, PLANNED))
    assert (found.problems, found.strays, found.backends) == ([], [], {"triton"})
    assert planned == KERNELS - unused


def test_a_broken_panel_fails(machine, check, monkeypatch):
    (sample,) = (x for x in SAMPLES if (x.op, x.regime) == ("geqrf", "blocked"))
    samples = [replace(sample, shape=(130, 40), dtypes=(torch.float32,))]
    without_pipeline(machine)
    assert check(samples).problems == []
    assert "panel_kernel" in machine.kernels

    class WithoutLastPanel(launch.Program):
        def __init__(self, index, schedule):
            panels = [i for i, x in enumerate(schedule.launches) if "panel" in x.variant.kernel]
            del schedule.launches[panels[-1]]
            super().__init__(index, schedule)

    monkeypatch.setattr(launch, "Program", WithoutLastPanel)
    (problem,) = check(samples).problems
    assert re.match("geqrf: torch.float32 .* not close", problem)
