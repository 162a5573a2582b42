"""The real XPU branch compiles against the headers of any build of torch."""

import subprocess
from dataclasses import replace

import torch

from torch_xpu_linalg.xpu import _build


def test_the_xpu_branch_compiles(tmp_path):
    recipe = _build.recipe_for("host")
    sources = dict(recipe.sources)
    if not torch.xpu._is_compiled():
        # The one header that only XPU builds generate. It is empty on Linux.
        sources["src/c10/xpu/impl/xpu_cmake_macros.h"] = b""
    options = {**recipe.options, "USE_XPU": "ON", "TXL_HOST_DEVICE": "OFF"}
    recipe = replace(recipe, target="xpu", options=options, sources=sources)

    output = _build.run_cmake(recipe, tmp_path, tmp_path / "build.log", goal="objects")

    symbols = subprocess.check_output(["nm", "--demangle", *output.rglob("*.cpp.o")], text=True)
    assert "U c10::xpu::getCurrentXPUStream" in symbols
    for routine in ("geqrf", "orgqr", "ormqr"):
        assert f"T at::native::xpu::{routine}_kernel_xpu" in symbols
        assert f"U at::native::{routine}_stub" in symbols
    assert "txl::host" not in symbols
