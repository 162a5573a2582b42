"""Runs a small case of every kernel, for compute-sanitizer."""

import torch

from torch_xpu_linalg.cuda import kernels, launch
from torch_xpu_linalg.cuda.plan import tiles

tiles.MAX_SPAN = 128
for dtype in (torch.float32, torch.complex128):
    for shape in [(5, 14, 7), (2, 75, 70), (2200, 34)]:
        torch.linalg.qr(torch.randn(shape, dtype=dtype).cuda())
    torch.linalg.lstsq(*torch.randn(2, 3, 9, 5, dtype=dtype).cuda())
torch.cuda.synchronize()
assert {variant.kernel for _, variant in launch._kernels} == set(kernels.__all__)
print("every kernel ran")
