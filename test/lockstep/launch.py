"""Takes NVRTC's place. Each launch runs twice, in opposite orders, on fenced copies of its data."""

import ctypes
from ctypes import c_char, c_int, c_int64, c_void_p
from functools import cache
from itertools import cycle

import torch

from torch_xpu_linalg import portable
from torch_xpu_linalg.cuda import launch, nvrtc

from .build import Compiled, scheduler
from .memory import Fenced, bytes_of

_RESERVED_BYTES = 1 << 10  # of a multiprocessor's shared memory, for each work-group on it


class Fault(AssertionError):
    """What would hang a GPU, or corrupt its results. The router does not work around it."""


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("kernel", "arguments", "local_memories")),
        *((name, c_int) for name in ("local_bytes", "groups", "size", "resident", "descending")),
        ("fault", c_char * 256),
        ("places", c_void_p * 2),
        ("address", c_void_p),
    )


def install(monkeypatch):
    """Returns a list that grows by the name of each kernel that is launched."""
    launched, bind = [], portable.Kernel.on

    def on(kernel, like, **choices):
        launcher = bind(kernel, like, **choices)

        def checked(grid, phases=(), **arguments):
            for each in [[x] for x in phases] or [()]:
                if grid.groups:
                    launched.append(kernel.name)
                    _Call(kernel, like, choices, grid).check(launcher, each, arguments)

        return checked

    monkeypatch.setattr(portable.Kernel, "on", on)
    monkeypatch.setattr(nvrtc, "load", _load)
    monkeypatch.setattr(nvrtc, "granted_multiprocessors", lambda x: nvrtc.limits(x)[3])
    return launched


_compiled = cache(Compiled)


def _load(device, label, source, name, defines, sizes):
    compiled = _compiled(source, name, defines)
    return lambda *given: _Call.current.run(compiled, arguments=given[-1])


def load_planned(variant):
    """A plan's launch gives bare addresses. So it runs once, and in each order by turns."""
    file, (_, text, defines) = variant.source.file, variant.source.for_compiler(variant)
    compiled = _compiled(text, variant.kernel, defines)
    orders = cycle([False, True])

    def run(programs, stream, *arguments):
        values = (c_int64 * (len(arguments) + 1))(*arguments)  # and the local memory's handle
        start = ctypes.addressof(values)
        addresses = (c_void_p * len(values))(*range(start, start + ctypes.sizeof(values), 8))
        grid = portable.Grid(programs, variant.warps * nvrtc.LANES, variant["LOCAL_BYTES"])
        resident = programs if variant.cooperative else 1
        title = f"{variant.kernel} of {file.name} {variant.constants} on {grid}"
        _run(compiled, file, title, grid, resident, next(orders), ctypes.addressof(addresses), ())

    return launch.Kernel(run, [name for _, name in variant.source.parameters(variant)])


def _run(compiled, file, title, grid, resident, descending, arguments, fenced):
    groups, size, local_bytes = grid
    local = [Fenced("local memory", local_bytes, descending) for _ in range(resident)]
    addresses = (c_void_p * resident)(*(each.address for each in local))
    pointers = compiled.entry, arguments, ctypes.addressof(addresses)
    request = _Launch(*pointers, local_bytes, groups, size, resident, descending)
    group = scheduler().run(ctypes.byref(request))
    memories = *local, *fenced
    if group >= 0:
        places = (compiled.calls_at(x, file) if x else [] for x in request.places)
        message = request.fault.decode().format(*("\n    ".join(["", *x]) for x in places))
        for each in memories:
            if request.address and each.is_near(request.address):
                byte = request.address - each.address
                message += f"\nat byte {byte} of {each.name}, which has {each.size}"
        raise Fault(f"{title}: in work-group {group}, {message}")
    for each in memories:
        if each.is_overrun():
            raise Fault(f"{title}: it writes outside the {each.size} bytes of {each.name}")


class _Call:
    """``Launcher`` packs the arguments as it does for a GPU, and comes back to ``run``."""

    current = None

    def __init__(self, kernel, like, choices, grid):
        self.kernel, self.grid, self.limits = kernel, grid, portable.limits(like.device)
        self.resident = grid.groups if choices.get("COOPERATIVE") else 1
        settings = ", ".join([str(like.dtype), *(f"{x}={int(y)}" for x, y in choices.items())])
        self.title = f"{kernel.name} of {kernel.file.name} ({settings}) on {grid}"

    def fail(self, message):
        raise Fault(f"{self.title}: {message}")

    def check(self, launcher, phases, arguments):
        self.check_grid()
        tensors = {name: x for name, x in arguments.items() if isinstance(x, torch.Tensor)}
        # Arguments that share a storage share its copy, under the last one's name.
        owners = {x.untyped_storage().data_ptr(): name for name, x in tensors.items()}
        results = []
        for self.descending in False, True:
            self.copies = {}
            for name in owners.values():
                original = bytes_of(tensors[name])
                self.copies[name] = Fenced(f"`{name}`", len(original), self.descending)
                self.copies[name].bytes.copy_(original)
            views = {
                name: self.copies[owners[x.untyped_storage().data_ptr()]].view_like(x)
                for name, x in tensors.items()
            }
            _Call.current = self
            launcher(self.grid, phases, **arguments | views)
            results.append(self.copies)
        self.compare(tensors, *results)
        for name, copy in self.copies.items():
            bytes_of(tensors[name]).copy_(copy.bytes)

    def check_grid(self):
        (_, size, local_bytes), limits = self.grid, self.limits
        if size % limits.lanes or not 0 < size <= limits.group_size:
            self.fail(f"a work-group must be whole warps, of up to {limits.group_size} work-items")
        if local_bytes > limits.local_bytes:
            self.fail(f"a work-group has at most {limits.local_bytes} bytes of local memory")
        by_memory = (limits.local_bytes + _RESERVED_BYTES) // (local_bytes + _RESERVED_BYTES)
        room = limits.multiprocessors * min(limits.group_size // size, by_memory)
        if self.resident > room:
            self.fail(f"only {room} work-groups are sure to run at once")

    def run(self, compiled, arguments):
        launched = self.kernel.file, self.title, self.grid, self.resident, self.descending
        _run(compiled, *launched, arguments, self.copies.values())

    def compare(self, tensors, ascending, descending):
        races = []
        for name, copy in ascending.items():
            if not torch.equal(copy.bytes, descending[name].bytes):
                byte = copy.bytes.ne(descending[name].bytes).nonzero()[0].item()
                races.append(f"`{name}` from element {byte // tensors[name].itemsize}")
        if races:
            self.fail(f"a race: the order of the work-items changes {', '.join(races)}")
