"""Stands in for the GPU: runs the launches of a plan in Triton's interpreter, on CPU tensors."""

import threading
import time

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

import lockstep
from torch_xpu_linalg.cuda import ahead, compiler, launch, streams
from torch_xpu_linalg.cuda.schedule import VECTOR

from . import interpreter_speed

_program = threading.local()


def install(monkeypatch):
    """Send every launch to the interpreter."""

    def load_kernel(index, variant):
        if variant.source:
            return lockstep.load_planned(variant)

        def run(programs, stream, *arguments):
            _interpret(variant, programs, arguments)

        return launch.Kernel(run, compiler.argument_names(variant))

    def empty_strided(shape, strides, dtype):
        return torch.empty_strided(shape, strides, dtype=dtype)  # NaN, in deterministic mode

    monkeypatch.setattr(launch, "current_stream", lambda index: 0)
    monkeypatch.setattr(launch, "empty_strided", empty_strided)
    monkeypatch.setattr(launch, "load_kernel", load_kernel)
    monkeypatch.setattr(ahead, "after_miss", lambda device, dtype, missing: None)
    monkeypatch.setattr(streams, "granted_multiprocessors", lambda index, stream: None)
    monkeypatch.setattr(streams, "pair_with", lambda index, stream: None)
    monkeypatch.setattr(launch, "_kernels", {})
    # Programs that wait for each other run as threads, so each needs a program id of its own.
    grid_index = property(lambda _: _program.index, lambda _, to: setattr(_program, "index", to))
    monkeypatch.setattr(interpreter.InterpreterBuilder, "grid_idx", grid_index, raising=False)
    interpreter_speed.install(monkeypatch)
    load = interpreter.InterpreterBuilder.create_masked_load

    def yielding_load(self, pointers, mask, other, cache, eviction, volatile):
        if volatile:
            time.sleep(1e-3)
        return load(self, pointers, mask, other, cache, eviction, volatile)

    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_masked_load", yielding_load)
    update = interpreter.InterpreterBuilder.create_atomic_rmw

    def yielding_update(*arguments):
        time.sleep(1e-3)
        return update(*arguments)

    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_atomic_rmw", yielding_update)


def _argument(variant, name, kind, value):
    if kind is tl.tensor:
        alignment, storage = 16, np.uint64
        kind = tl.pointer_type(tl.float32 if variant.real_bytes == 4 else tl.float64)
    else:
        alignment, storage = VECTOR, np.int32 if kind == tl.int32 else np.int64
    assert name not in variant.aligned or value % alignment == 0, f"{name} is not aligned"
    return tl.tensor(interpreter.TensorHandle(np.array([value], storage), kind), kind)


def _interpret(variant, programs, values):
    function = compiler.kernel_of(variant).rewrite()
    constants = compiler.constants(variant, compiler.Target(80, gluon=False))
    parameters = [item for item in compiler.parameters(variant).items() if item[0] not in constants]
    errors = []

    def program(index):
        interpreter.interpreter_builder.set_grid_idx(index, 0, 0)
        pairs = zip(parameters, values, strict=True)
        try:
            with np.errstate(all="ignore"):
                function(*(_argument(variant, *item, value) for item, value in pairs), **constants)
        except Exception as error:
            errors.append(error)

    patches = [interpreter._patch_lang(tl.sum.fn), interpreter._patch_lang(function)]
    try:
        interpreter.interpreter_builder.set_grid_dim(programs, 1, 1)
        if variant.cooperative:
            threads = [
                threading.Thread(target=program, args=(i,), daemon=True) for i in range(programs)
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(120)
                assert errors or not thread.is_alive(), "programs wait for each other for ever"
        else:
            for index in range(programs):
                program(index)
    finally:
        for patch in reversed(patches):
            patch.restore()
    if errors:
        raise errors[0]
