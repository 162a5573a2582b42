"""The kernels that the families declare compile for cards that need not be present, and fit them.

Run as a script, it prints the shared memory of each kernel that it compiles: the test's own process
has Triton in interpreter mode.
"""

import json
import os
import subprocess
import sys
from importlib import import_module

import pytest
import torch
from plans import CARDS

from torch_xpu_linalg._core.family import FAMILIES
from torch_xpu_linalg.cuda import compiler
from torch_xpu_linalg.cuda.binaries import Target
from torch_xpu_linalg.cuda.schedule import Variant

RESERVED_BYTES = 1024  # of shared memory, that the driver adds to each block's


def is_tritons(kernel):
    return isinstance(kernel, Variant) and not kernel.source


def declared(device, dtype):
    lists = [
        family.cuda_kernels(device, dtype) for family in FAMILIES.values() if family.cuda_kernels
    ]
    return [x for each in lists for x in dict.fromkeys(each) if is_tritons(x)]


def size(variant):
    """Orders a kernel's variants by their need of shared memory."""
    constants = dict(variant.constants)
    sides = (constants.get(name, 0) for name in ("BLOCK", "BLOCKS", "COLS", "BODY"))
    return *sides, variant.cooperative, len(variant.aligned)


def one_of_each(variants, choose):
    kernels = dict.fromkeys(variant.kernel for variant in variants)
    return [choose((x for x in variants if x.kernel == kernel), key=size) for kernel in kernels]


def with_layouts(variants):
    """Those whose source is Gluon too, which the interpreter never runs."""
    return [variant for variant in variants if "GLUON" in compiler.parameters(variant)]


def chosen(device, selection):
    if selection == "largest":
        return [
            variant
            for dtype in (torch.float32, torch.float64)
            for variant in one_of_each(declared(device, dtype), max)
        ]
    dtype = torch.float32 if selection == "real" else torch.complex64
    variants = with_layouts(declared(device, dtype))
    cooperative = [variant for variant in variants if variant.cooperative and selection != "real"]
    return one_of_each(variants, min) + one_of_each(cooperative, min)


def compile_all(card, selection):
    device = CARDS[card]._replace(gluon=selection != "plain")
    target = Target(device.capability, device.gluon)
    return [
        (x.kernel, x.cooperative, compiler.compile_variant(x, target).metadata.shared)
        for x in chosen(device, selection)
    ]


def assert_compile_and_fit(card, selection):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    child = subprocess.run(
        [sys.executable, __file__, card, selection], env=environment, capture_output=True, text=True
    )
    assert child.returncode == 0, child.stderr
    compiled = json.loads(child.stdout)
    assert compiled
    for kernel, cooperative, shared in compiled:
        # Two cooperating blocks may have to share a multiprocessor.
        needed = 2 * (shared + RESERVED_BYTES) if cooperative else shared
        assert needed <= CARDS[card].shared_memory, kernel


def test_the_families_declare_every_kernel_of_their_packages():
    variants = declared(CARDS["H100"], torch.float32)
    packages = {variant.package for variant in variants}
    exported = {name for package in packages for name in import_module(package).__all__}
    assert {variant.kernel for variant in variants} == exported


def test_gluon_kernels_compile_for_hopper():
    assert_compile_and_fit("H100", "real")


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["complex", "plain"])
def test_complex_gluon_kernels_compile_with_gluon_and_without(selection):
    assert_compile_and_fit("H100", selection)


@pytest.mark.slow
@pytest.mark.parametrize("card", CARDS)
def test_each_kernel_at_its_largest_compiles_and_fits(card):
    assert_compile_and_fit(card, "largest")


if __name__ == "__main__":
    print(json.dumps(compile_all(*sys.argv[1:])))
