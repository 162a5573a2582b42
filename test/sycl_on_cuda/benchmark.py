"""Times the SYCL kernels beside our Triton kernels, with the method and the JSON of ``bench``."""

import argparse
import json
import statistics
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path

import torch

from torch_xpu_linalg._core.workload import Row
from torch_xpu_linalg.benchmark.measure import measure
from torch_xpu_linalg.benchmark.workloads import prepare

from . import harness

SHAPES = (
    "100000x3x3 8192x14x7 4096x32x32 10000x256x32 256x128x128 64x512x512 16x1024x1024 32x4096x32 "
    "4096x64 65536x8 1048576x64 16384x512 256x256 768x768 2048x2048 4096x4096"
)
EIGH_SHAPES = "40x176x176 40x352x352 640x512x512 60x1024x1024 8x2048x2048 256x256 768x768 2048x2048"
# Smaller matrices take one launch of the Jacobi kernel, on either half.
SVD_SHAPES = "256x128x128 16x512x512 32x4096x32 4096x64 16384x512 256x256 1024x1024 4096x4096"
ROWS = [
    *(Row("qr", "qr", shape, "float32") for shape in SHAPES.split()),
    Row("others", "qr", "32x256x1024", "float32"),
    Row("others", "ormqr_128", "64x512x512", "float32"),
    Row("others", "qr", "64x512x512", "float64"),
    Row("others", "qr", "2048x2048", "float64"),
    Row("others", "qr", "256x128x64", "complex64"),
    Row("others", "qr", "1024x512", "complex128"),
    *(Row("eigh", "eigh", shape, "float32") for shape in EIGH_SHAPES.split()),
    *(Row("svd", "svd", shape, "float32") for shape in SVD_SHAPES.split()),
]


def measure_both(row, budget):
    device = torch.device("cuda")
    workload = prepare(row, device)
    with harness.on_sycl(), harness.within_intels_limits():
        # Errors are measured outside the harness, or it would check itself.
        sycl = measure(replace(workload, errors=lambda output: {}), "default", device, budget)
        output = workload.call()
    errors = workload.errors(output)
    accurate = all(error <= workload.bound for error in errors.values())
    sycl = replace(sycl, backends=["sycl"], errors=errors, accurate=accurate)
    return {"sycl": sycl, "triton": measure(workload, "triton", device, budget)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=0.2, help="seconds of repeats a timing")
    parser.add_argument("--json", type=Path, help="save the results here")
    args = parser.parse_args()

    results = {}
    print(torch.cuda.get_device_name(), f"{'':44} SYCL, ms  Triton, ms  ratio", sep="\n")
    for row in ROWS:
        results[row] = measure_both(row, args.budget)
        ours, theirs = (result.ms for result in results[row].values())
        print(f"{row.label:44} {ours:8.3f} {theirs:11.3f} {ours / theirs:6.1f}", flush=True)
    for name in ("sycl", "triton"):
        times = [both[name].ms for row, both in results.items() if row.group == "qr"]
        print(f"geometric mean of qr, {name}: {statistics.geometric_mean(times):.3f} ms")
    if args.json:
        report = {
            "device": f"{torch.cuda.get_device_name()}, with the SYCL sources compiled by NVRTC",
            "kind": "cuda",
            "versions": {"torch": str(torch.__version__), "triton": metadata.version("triton")},
            "cpu_threads": torch.get_num_threads(),
            "budget_s": args.budget,
            "rounds": 1,
            "rows": [
                {**asdict(row), "results": {name: asdict(each) for name, each in both.items()}}
                for row, both in results.items()
            ],
        }
        args.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(not all(both["sycl"].accurate for both in results.values()))


if __name__ == "__main__":
    raise SystemExit(main())
