"""Times a whole program with and without the plugin."""

import time
from collections.abc import Callable

import torch

import torch_xpu_linalg as txl

Program = Callable[[int], torch.Tensor]  # runs this many steps


def pick_device() -> torch.device:
    """A GPU, or else the host device, which runs the XPU code on the CPU."""
    device = torch.accelerator.current_accelerator(check_available=True) or txl.host_device()
    print("device:", torch.get_device_module(device).get_device_name(device))
    return device


def best_time(program: Program, steps: int) -> tuple[float, torch.Tensor]:
    """The best of the runs that start within 0.2 s. Copying the result waits for the device."""
    program(1).cpu()  # compiles and loads kernels
    seconds: list[float] = []
    while sum(seconds) < 0.2:
        start = time.perf_counter()
        result = program(steps).cpu()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def compare(label: str, program: Program, steps: int) -> None:
    with txl.disabled():
        stock_seconds, expected = best_time(program, steps)
    seconds, result = best_time(program, steps)
    with txl.trace() as calls:
        program(1)
    backends = "+".join(sorted({call.backend for call in calls})) or "stock"
    difference = (result - expected).norm() / expected.norm()
    print(
        f"{label}: stock {1e3 * stock_seconds:.1f} ms, {backends} {1e3 * seconds:.1f} ms, "
        f"speed-up {stock_seconds / seconds:.2f}x, relative difference {difference:.1e}"
    )
