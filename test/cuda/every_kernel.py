"""Runs a small case of every kernel, for compute-sanitizer."""

import torch
from plans import KERNELS

import torch_xpu_linalg as txl
from torch_xpu_linalg.cuda import launch
from torch_xpu_linalg.cuda.gemm import gemm

for dtype in (torch.float32, torch.complex128):
    for shape in [(5, 14, 7), (300, 5), (2, 75, 70), (4200, 34), (600, 140), (2100, 70), (4200, 1)]:
        torch.linalg.qr(torch.randn(shape, dtype=dtype).cuda())
    for shape in [(9, 5), (5, 9)]:
        torch.linalg.lstsq(*torch.randn(2, 3, *shape, dtype=dtype).cuda())
    deficient = torch.ones(3, 70, 66, dtype=dtype).cuda()
    torch.linalg.lstsq(deficient, deficient, driver="gelsy")
    for shape in [(5, 14, 7), (20, 4000), (300, 260)]:
        txl.qr_piv(torch.randn(shape, dtype=dtype).cuda(), max_rank=10)
    torch.linalg.qr(deficient[:, :14, :7].requires_grad_()).R.real.sum().backward()
    with txl.use_backend("triton"):
        leaf = torch.randn(130, 40, dtype=dtype).cuda().requires_grad_()
        torch.linalg.qr(leaf).R.real.sum().backward()
    torch.ormqr(*torch.geqrf(deficient), deficient)
    long = torch.randn(4200, 1, dtype=dtype).cuda()
    torch.ormqr(*torch.geqrf(long), long)
gemm(torch.randn(5, 1100).cuda(), torch.randn(1100, 7).cuda())
torch.cuda.synchronize()
unused = set() if launch.device_facts(0).fast_double else {"gram_panel_kernel"}
assert {variant.kernel for _, variant in launch._kernels} == KERNELS - unused
print("every kernel ran")
