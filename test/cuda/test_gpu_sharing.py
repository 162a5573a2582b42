"""Sharing an NVIDIA GPU with the user's streams, captures, threads and green contexts."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch

import torch_xpu_linalg as txl
from support import assert_gate, name_of, ran_on, randn
from torch_xpu_linalg.cuda import launch, streams
from torch_xpu_linalg.cuda.schedule import Schedule

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")

LOOKS_AHEAD, COOPERATIVE = (4, 2100, 2100), (200000, 64)
PIPELINED = 700, 700  # by more blocks than a green context holds at once
POOL = 32  # the streams of each priority that torch hands out in turn


@pytest.fixture(scope="module")
def large():
    """A matrix whose plan looks ahead, and its factorisation."""
    a = randn(LOOKS_AHEAD).cuda()
    streams._pair.cache_clear()
    with ran_on("triton"):
        packed, _ = torch.geqrf(a)
    assert streams._pair.cache_info().currsize == 1
    torch.cuda.synchronize()
    return a, packed


def test_a_busy_stream_of_high_priority_does_not_delay_us(large):
    a, expected = large
    assert torch.equal(torch.geqrf(a)[0], expected)  # loads torch's kernels, which may wait
    with torch.cuda.stream(busy := torch.cuda.Stream(priority=-1)):
        torch.cuda._sleep(4_000_000_000)
    with ran_on("triton"):
        for _ in range(POOL + 1):
            torch.geqrf(a)
    torch.cuda.current_stream().synchronize()
    assert not busy.query()
    busy.synchronize()


@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_another_threads_capture_survives_and_may_call_us_too(large, mode):
    a, expected = large
    capturing, done = threading.Barrier(2, timeout=60), threading.Barrier(2, timeout=60)

    def eager():
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.geqrf(a)  # fills the allocator's cache, since cudaMalloc would end a capture
            stream.synchronize()
            streams._pair.cache_clear()  # so that both threads make theirs during the capture
            done.wait()
            capturing.wait()
            for _ in range(POOL):
                torch.geqrf(a)
            packed, _ = torch.geqrf(a)
            done.wait()
        return packed

    graph = torch.cuda.CUDAGraph()
    with ran_on("triton"), ThreadPoolExecutor(1) as pool:
        other = pool.submit(eager)
        done.wait()
        # Not torch.cuda.graph, which would empty that cache.
        with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
            graph.capture_begin(capture_error_mode=mode)
            try:
                captured, _ = torch.geqrf(a)
                capturing.wait()
                done.wait()
            finally:
                graph.capture_end()
    graph.replay()
    torch.cuda.synchronize()
    assert torch.equal(captured, expected)
    assert torch.equal(other.result(), expected)


def test_short_lived_threads_leave_no_streams(large):
    a, expected = large
    torch.geqrf(a)
    before = streams._pair.cache_info().misses
    for _ in range(5):
        with ran_on("triton"), ThreadPoolExecutor(1) as pool:
            assert torch.equal(pool.submit(torch.geqrf, a).result()[0], expected)
    assert streams._pair.cache_info().misses == before


@contextmanager
def in_green_context(context, way):
    if way == "stream":
        if not hasattr(context, "Stream"):
            pytest.skip("this torch has no streams of green contexts")
        with torch.cuda.stream(stream := context.Stream()):
            yield
        stream.synchronize()
        return
    context.set_context()
    try:
        yield
        torch.cuda.synchronize()
    finally:
        context.pop_context()


@pytest.fixture(scope="session")  # torch's allocator remembers its streams
def green_context():
    torch.zeros(1, device="cuda")
    return torch.cuda.green_contexts.GreenContext.create(num_sms=16, device_id=0)


@pytest.mark.parametrize("way", ["current", "stream"])
@pytest.mark.parametrize("shape", [COOPERATIVE, LOOKS_AHEAD, PIPELINED], ids=name_of)
def test_in_a_green_context(green_context, shape, way):
    a = randn(shape).cuda()
    torch.cuda.synchronize()
    with in_green_context(green_context, way), ran_on("triton"):
        assert launch.multiprocessors(0) == 16
        factors = torch.linalg.qr(a)
    assert_gate(a, *factors)
    assert launch.multiprocessors(0) == torch.cuda.get_device_properties(0).multi_processor_count


def test_a_cooperative_launch_that_is_refused_goes_to_stock(monkeypatch):
    add = Schedule.launch

    def oversubscribed(self, variant, programs, /, *views, **arguments):
        add(self, variant, 1 << 20 if variant.cooperative else programs, *views, **arguments)

    a = randn(COOPERATIVE).cuda()
    txl.cuda.clear_plans()
    monkeypatch.setattr(Schedule, "launch", oversubscribed)
    try:
        with txl.trace() as calls, pytest.warns(UserWarning, match="COOPERATIVE_LAUNCH_TOO_LARGE"):
            factors = torch.linalg.qr(a)
    finally:
        txl.cuda.clear_plans()
    assert {call.backend for call in calls} == {"stock"}
    assert_gate(a, *factors)


def test_a_first_call_in_a_thread_that_outlives_the_main_one():
    code = """
import threading, torch, torch_xpu_linalg as txl
a = torch.eye(177, 150, device="cuda").repeat(40, 1, 1)
def late():
    threading.main_thread().join()
    with txl.trace() as calls:
        q, r = torch.linalg.qr(a)
    print(calls[0].backend, torch.equal(q.cpu() @ r.cpu(), a.cpu()))
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        *("triton", "True")
    ]
