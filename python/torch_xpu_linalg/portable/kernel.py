"""Launches a kernel of our SYCL subset on either half, with its arguments bound by name."""

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .runtime import Limits, limits, runtime_of
from .source import Parameter, constant_of, parameters_of, text_of

Defines = tuple[str, ...]
Phases = Sequence[tuple[int, int]]  # for each launch its first, and the one after its last

# Each fills whole words, so that the arguments are aligned as they follow one another.
_FORMATS = {
    "pointer": "Q",
    "Strided": "Qqqq",
    "LocalMemory": "8x",
    "int": "i4x",
    "int64_t": "q",
    "float": "f4x",
    "double": "d",
}
# As the runtimes' ``load`` takes them: the bytes of a value, or a mark.
_SIZES = {"pointer": 0, "LocalMemory": -1, "int": 4, "float": 4, "Strided": 32}
_pack_phases = struct.Struct("=" + 2 * _FORMATS["int"]).pack_into


class Grid(NamedTuple):
    groups: int
    group_size: int
    local_bytes: int = 0


def defines_for(dtype: torch.dtype, device: Limits, **choices: int) -> Defines:
    values = {
        "REAL": "double" if dtype.to_real() == torch.float64 else "float",
        "COMPLEX": int(dtype.is_complex),
        "SUB_GROUP": device.lanes,
        "MAX_GROUP": device.group_size,
        "GPU": int(device.is_gpu),
    }
    return tuple(f"{name}={value}" for name, value in values.items()) + tuple(
        f"{name}={int(value)}" for name, value in choices.items()
    )


class Kernel:
    """``KERNEL void name(...)`` in a file of the folder ``kernels`` beside a module.

    Its parameters are pointers, ``Strided`` tensors, ``int``, ``int64_t`` and ``Real``, and last a
    ``LocalMemory``. It is compiled when first used, and kept on disk.
    """

    def __init__(self, module_file: str, file: str, name: str) -> None:
        self.file = Path(module_file).with_name("kernels") / file
        self.name = name
        self._launchers: dict[tuple[Any, ...], Launcher] = {}
        self._constants: dict[str, int] = {}

    def constant(self, name: str) -> int:
        """An integer that the source defines. It is read when first asked for: not at import."""
        if name not in self._constants:
            self._constants[name] = constant_of(self.file, name)
        return self._constants[name]

    def on(self, like: Tensor, **choices: int) -> "Launcher":
        """For a tensor's device and dtype. ``choices`` are macros, and each costs a compilation.

        With ``COOPERATIVE``, all the work-groups run at once: see ``sharing.py``.
        """
        device, dtype = like.device, like.dtype
        # The limits that become macros are fixed on CUDA. The SYCL runtime's can be forced.
        key = device, dtype, like.is_cuda or limits(device), *choices.items()
        launcher = self._launchers.get(key)
        if launcher is None:
            real = "double" if dtype.to_real() == torch.float64 else "float"
            parameters = [
                Parameter(real if kind == "Real" else kind, name)
                for kind, name in parameters_of(self.file, self.name)
            ]
            launch = runtime_of(device).load(
                device,
                self.file.name,
                text_of(self.file),
                self.name,
                defines_for(dtype, limits(device), **choices),
                tuple(_SIZES.get(kind, 8) for kind, _ in parameters),
            )
            launcher = self._launchers[key] = Launcher(launch, parameters)
        return launcher


class _Buffer(threading.local):
    """Room for a kernel's arguments and for their addresses. Each thread has its own."""

    def __init__(self, formats: Sequence[str]) -> None:
        *offsets, size = accumulate((struct.calcsize("=" + each) for each in formats), initial=0)
        values = (ctypes.c_int64 * (size // 8))()
        start = ctypes.addressof(values)
        self._addresses = (ctypes.c_void_p * len(formats))(*(start + each for each in offsets))
        self.parts = values, ctypes.addressof(self._addresses)


class Launcher:
    """Binds a loaded kernel's arguments. A small call's time is the host's, so little is left."""

    def __init__(self, launch: Callable[..., None], parameters: Sequence[Parameter]) -> None:
        formats = [_FORMATS[kind] for kind, _ in parameters]
        given = [each for each in parameters if each.type != "LocalMemory"]
        self._launch = launch
        self._names = [name for _, name in given]
        self._pointers = [i for i, (kind, _) in enumerate(given) if kind == "pointer"]
        # From the last, since each grows into four values.
        self._strided = [i for i, (kind, _) in enumerate(given) if kind == "Strided"][::-1]
        self._pack = struct.Struct("=" + "".join(formats)).pack_into
        self._buffer = _Buffer(formats)
        if "first_phase" in self._names:
            self._phases_at = struct.calcsize(
                "=" + "".join(formats[: self._names.index("first_phase")])
            )

    def __call__(self, grid: Grid, phases: Phases = (), /, **arguments: Any) -> None:
        """Launch on the current stream. ``None`` is a null pointer.

        A kernel sees a tensor's memory, so conjugate and negative views must be resolved first.

        With ``phases`` there is a launch for each, which gives the neighbouring parameters
        ``first_phase`` and ``end_phase`` their values. The others are bound once for all.
        """
        if phases:
            arguments["first_phase"], arguments["end_phase"] = phases[0]
        if len(arguments) != len(self._names):
            wrong = set(arguments).symmetric_difference(self._names)
            raise TypeError(f"missing or unknown kernel arguments: {', '.join(sorted(wrong))}")
        values = [arguments[name] for name in self._names]
        for i in self._pointers:
            x = values[i]
            values[i] = 0 if x is None else x.data_ptr()
        for i in self._strided:
            x = values[i]
            values[i : i + 1] = (0, 0, 0, 0) if x is None else (x.data_ptr(), *x.stride())
        memory, addresses = self._buffer.parts
        self._pack(memory, 0, *values)
        groups, group_size, local_bytes = grid
        if groups:
            self._launch(groups, group_size, local_bytes, addresses)
            for first, end in phases[1:]:
                _pack_phases(memory, self._phases_at, first, end)
                self._launch(groups, group_size, local_bytes, addresses)
