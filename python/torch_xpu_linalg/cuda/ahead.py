"""Compiles kernels before they are called: for ``build``, and in the background after a miss.

It only fills the disk cache. No plan depends on what is there, and so no result does.
"""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .._core.family import FAMILIES
from .._core.faults import KernelFault
from . import binaries
from .schedule import Device, Variant
from .workers import compiling_processes, in_threads, python_command

SWITCH = "TORCH_XPU_LINALG_COMPILE_AHEAD"  # 0 for no background process

_FEWEST_PROCESSES = 3  # in the background; fewer would mostly get in the caller's way

# Compiles one kernel into the cache, or raises ``KernelFault``. It can be hashed and pickled.
Job = Callable[[], Any]


@dataclass(frozen=True)
class _TritonJob:
    variant: Variant
    target: binaries.Target

    def __call__(self) -> None:
        binaries.fetch(self.variant, self.target)


def jobs_of(kernels: Iterable[Variant | Job], device: Device) -> list[Job]:
    target = binaries.Target(device.capability, device.gluon)
    return [_TritonJob(x, target) if isinstance(x, Variant) else x for x in dict.fromkeys(kernels)]


def _call(job: Job) -> None:
    os.environ["TORCH_XPU_LINALG_QUIET"] = "1"  # in this worker, for which no call waits
    job()  # whose result need not travel back


def run(jobs: Sequence[Job], processes: int) -> Iterator[BaseException | None]:
    """Each job's error, if any, as it ends. Threads would queue for the GIL in Triton."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor, as_completed

    pool = ProcessPoolExecutor(
        max(min(processes, len(jobs)), 1), multiprocessing.get_context("fork")
    )
    try:
        for future in as_completed([pool.submit(_call, job) for job in jobs]):
            yield future.exception()
    finally:
        pool.shutdown(cancel_futures=True)


_started: set[tuple[Any, ...]] = set()


def after_miss(device: Device, dtype: torch.dtype, missing: Iterable[Variant]) -> None:
    """If a family's kernel must be compiled, start on its likely next ones, on the spare cores."""
    target = binaries.Target(device.capability, device.gluon)
    absent = {x.package for x in missing if not os.path.exists(binaries.path_of(x, target))}
    for name, family in FAMILIES.items():
        task = name, str(dtype).removeprefix("torch."), tuple(device[:5])
        missed = any(f".ops.{name}." in package for package in absent)
        if missed and family.likely_kernels and task not in _started:
            _started.add(task)
            _start(task)


def alongside(jobs: Sequence[Job]) -> None:
    """Compile in threads what a call is about to need in turn. It waits for each where it does."""

    def compile_all() -> None:
        with suppress(KernelFault):  # which the call will report
            in_threads(lambda job: job(), jobs)

    if os.environ.get(SWITCH) != "0" and compiling_processes() > _FEWEST_PROCESSES:
        with suppress(RuntimeError):  # no thread starts at exit
            threading.Thread(target=compile_all).start()


def _start(task: tuple[Any, ...]) -> None:
    if os.environ.get(SWITCH) == "0" or os.name != "posix":
        return
    if (processes := compiling_processes() - 1) < _FEWEST_PROCESSES:
        return
    with suppress(OSError, RuntimeError):  # the calls then compile what they need
        child = subprocess.Popen(
            python_command(_in_background, *task, processes),
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=child.wait, daemon=True).start()  # which keeps the pipe open too


def _end_with_parent() -> None:
    """The parent holds our input open, however it ends. Then this process's group ends too."""
    os.setpgid(0, 0)

    def watch() -> None:
        os.read(0, 1)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _in_background(family: str, dtype: str, facts: tuple[Any, ...], processes: int) -> None:
    from filelock import FileLock

    _end_with_parent()
    os.nice(10)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # go first if memory runs out
    device, likely = Device(*facts), FAMILIES[family].likely_kernels
    assert likely is not None
    jobs = jobs_of(likely(device, getattr(torch, dtype)), device)
    # One at a time for each cache, though all the ranks of a job miss together.
    with FileLock(binaries.directory() / "background.lock"):
        for _ in run(jobs, processes):
            pass  # a call that needs the kernel will report its fault
