"""What a plan is made of: views of buffers, kernel variants, launches, and one workspace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from .._core.family import EMPTY
from .driver import Binary

# The buffers after the call's own tensors: each stream has its own workspace.
WORKSPACE, LOOK_AHEAD_WORKSPACE = -1, -2
VECTOR = 4  # the blocked kernels move this many real numbers at a time
ALLOCATION_BYTES = 256  # each piece of the workspace starts on a multiple of this

Record = TypeVar("Record")


@dataclass(frozen=True)
class Budget:
    """Bytes of workspace."""

    # It may exceed the input's size by 64 MiB, some of which the allocator rounds away.
    slack: int = 60 << 20
    look_ahead: int = 12 << 20  # set aside for that stream
    partials: int = 24 << 20  # enough for the partial sums that fill a device


def cdiv(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, step: int) -> int:
    return cdiv(x, step) * step


class Device(NamedTuple):
    capability: int  # 90 for sm_90
    multiprocessors: int
    shared_memory: int  # bytes that one block may use
    fast_double: bool = False  # whether float64 products run on tensor cores, at the full rate
    gluon: bool = True  # whether kernels can choose their register layouts
    tuning: tuple[Any, ...] = ()  # frozen records, each in place of the defaults of its class

    def tuned(self, kind: type[Record]) -> Record:
        """This device's record of a ``kind``, such as ``Tuning``, ``Budget`` or a family's own."""
        for record in self.tuning:
            if type(record) is kind:
                return record
        return _defaults(kind)

    def retuned(self, kind: type[Any], **changes: Any) -> "Device":
        """The same device, with some fields of one record changed."""
        others = (record for record in self.tuning if type(record) is not kind)
        return self._replace(tuning=(*others, replace(self.tuned(kind), **changes)))


_defaults: Callable[..., Any] = cache(lambda kind: kind())


class Scalar(NamedTuple):
    real_bytes: int
    parts: int  # 2 for complex

    @property
    def single(self) -> bool:
        return self.real_bytes == 4


class Matrices(NamedTuple):
    """A strided batch of matrices in a buffer. The offset and strides count elements."""

    buffer: int
    batch: int
    rows: int
    cols: int
    batch_stride: int
    row_stride: int
    col_stride: int
    offset: int = 0

    @staticmethod
    def dense(buffer: int, batch: int, rows: int, cols: int, offset: int = 0) -> "Matrices":
        """Column-major, with no gaps."""
        return Matrices(buffer, batch, rows, cols, rows * cols, 1, rows, offset)

    def block(
        self, row: int = 0, col: int = 0, rows: int | None = None, cols: int | None = None
    ) -> "Matrices":
        """The submatrices from (row, col) on, at most ``rows`` × ``cols``."""
        buffer, batch, all_rows, all_cols, batch_stride, row_stride, col_stride, offset = self
        rows = all_rows - row if rows is None else min(rows, all_rows - row)
        cols = all_cols - col if cols is None else min(cols, all_cols - col)
        offset += row * row_stride + col * col_stride
        fields = buffer, batch, rows, cols, batch_stride, row_stride, col_stride, offset
        return tuple.__new__(Matrices, fields)  # a new shape's time is mostly spent planning

    def part(self, part: range) -> "Matrices":
        """Some of the matrices."""
        return self._replace(batch=len(part), offset=self.offset + part.start * self.batch_stride)

    def matrix(self, i: int) -> "Matrices":
        return self.part(range(i, i + 1))

    def slabs(self, height: int) -> "Matrices":
        """One matrix as the batch of its slabs of ``height`` rows."""
        return self._replace(
            batch=self.rows // height, rows=height, batch_stride=height * self.row_stride
        )

    def transposed(self) -> "Matrices":
        return self._replace(
            rows=self.cols, cols=self.rows, row_stride=self.col_stride, col_stride=self.row_stride
        )


class OtherSource(Protocol):
    """It has a compiler and a disk cache of its own: see ``portable/planned.py``."""

    def binary(self, variant: "Variant", capability: int) -> Binary: ...

    def path_of(self, variant: "Variant", capability: int) -> Path: ...


@dataclass(frozen=True, eq=False)
class Variant:
    """One compiled kernel. Sizes are never compiled in, so the variants are few."""

    package: str  # the module that exports the kernel, which the planner never imports
    kernel: str
    real_bytes: int
    constants: tuple[tuple[str, int], ...]
    warps: int
    stages: int = 1
    aligned: tuple[str, ...] = ()  # pointers to 16 bytes, integers to VECTOR
    cooperative: bool = False  # all its programs must run at the same time
    source: OtherSource | None = None  # if the kernel is not Triton's

    def __getitem__(self, name: str) -> int:
        return dict(self.constants)[name]


def variant_of(
    package: str,
    kernel: str,
    scalar: Scalar,
    aligned: str = "",
    warps: int = 4,
    stages: int = 1,
    cooperative: bool = False,
    source: OtherSource | None = None,
    **constants: int,
) -> Variant:
    """The one object for these settings, since variants compare by identity.

    ``aligned`` lists parameters, with spaces between them.
    """
    settings = tuple(constants.items()), warps, stages, tuple(aligned.split()), cooperative
    return _interned(package, kernel, scalar.real_bytes, *settings, source)


_interned: Callable[..., Variant] = cache(Variant)

# A view given as ``c`` also gives its strides, in real numbers, to ``c_batch``, ``c_ld`` and so on.
_STRIDES = {"batch": "batch_stride", "row": "row_stride", "col": "col_stride", "ld": "col_stride"}


@cache
def _sources(
    variant: Variant, names: tuple[str, ...], given: tuple[str, ...]
) -> list[tuple[str, int]]:
    """For each parameter: the argument that has its value, and for a stride the field of that."""
    unknown = [name for name in (*given, *variant.aligned) if name not in names]
    if unknown:
        raise TypeError(f"{variant.kernel} has no parameter {unknown[0]!r}")
    sources = []
    for name in names:
        view, _, stride = name.rpartition("_")
        if name in given:
            sources.append((name, 0))
        elif view in given and stride in _STRIDES:
            sources.append((view, Matrices._fields.index(_STRIDES[stride])))
        else:
            raise TypeError(f"the launch of {variant.kernel} gives no value for {name!r}")
    return sources


class Launch(NamedTuple):
    variant: Variant
    programs: int
    arguments: dict[str, Any]  # views and integers, by the names of the kernel's parameters
    scalar: Scalar
    look_ahead: bool  # on the look-ahead stream
    joins: bool  # first, each stream waits for the other

    def bind(self, names: Sequence[str]) -> tuple[list[tuple[int, int]], tuple[int, ...]]:
        """The pointers and the integers, in the order of the kernel's parameters ``names``.

        A pointer is a buffer, and an offset into it in bytes.
        """
        arguments, (real_bytes, parts) = self.arguments, self.scalar
        pointers: list[tuple[int, int]] = []
        integers: list[int] = []
        for name, field in _sources(self.variant, tuple(names), tuple(arguments)):
            value = arguments[name]
            if field:
                integers.append(value[field] * parts)
            elif type(value) is not Matrices:
                integers.append(value)
            elif integers:
                raise TypeError(f"{self.variant.kernel} takes the view {name!r} after an integer")
            else:
                pointers.append((value.buffer, value.offset * parts * real_bytes))
        return pointers, tuple(integers)


@dataclass
class _Arena:
    buffer: int
    used: int = 0
    peak: int = 0


class Schedule:
    """The launches of one call, in order, and the bytes of workspace that they need."""

    def __init__(self, device: Device, scalar: Scalar, room: int) -> None:
        self.device = device
        self.scalar = scalar
        self.parts = scalar.parts
        self.itemsize = scalar.real_bytes * scalar.parts
        self._shares = device.tuned(Budget)
        self.budget = room + self._shares.slack
        self.regime = EMPTY
        self.input_is_aligned = False  # whether the first tensor is known to start on a vector
        self.launches: list[Launch] = []
        self._arenas = _Arena(WORKSPACE), _Arena(LOOK_AHEAD_WORKSPACE)
        self._look_ahead = self._joins = False

    @property
    def workspace(self) -> int:
        return sum(arena.peak for arena in self._arenas)

    @property
    def look_ahead_workspace(self) -> int:
        return self._arenas[1].peak

    @property
    def spare(self) -> int:
        """Elements of workspace still within the budget."""
        return (self.budget - self._arenas[0].used - self.look_ahead_workspace) // self.itemsize

    @property
    def spare_beside_partials(self) -> int:
        """The same, less what the partial sums of later steps will need."""
        return self.spare - self._shares.partials // self.itemsize

    @property
    def scratch(self) -> int:
        """Elements that a step on the current stream may take for its partial sums."""
        set_aside = self._shares.look_ahead
        if self._look_ahead:
            return (set_aside - self._arenas[1].used) // self.itemsize
        return self.spare - max(set_aside - self.look_ahead_workspace, 0) // self.itemsize

    def launch(self, variant: Variant, programs: int, /, **arguments: Matrices | int) -> None:
        """Add a launch. The keywords are the kernel's parameters, but for the views' strides."""
        if programs > 0:
            fields = variant, programs, arguments, self.scalar, self._look_ahead, self._joins
            self.launches.append(tuple.__new__(Launch, fields))
            self._joins = False

    @contextmanager
    def look_ahead(self) -> Iterator[None]:
        """Launch on the look-ahead stream, which has high priority."""
        self._look_ahead = True
        yield
        self._look_ahead = False

    def join(self) -> None:
        """Whatever follows on either stream waits for all that went before on both."""
        self._joins = True

    def allocate(self, batch: int, rows: int, cols: int) -> Matrices:
        """Dense workspace, held until the enclosing ``scope`` ends."""
        arena = self._arenas[self._look_ahead]
        view = Matrices.dense(arena.buffer, batch, rows, cols, arena.used // self.itemsize)
        arena.used += round_up(batch * rows * cols * self.itemsize, ALLOCATION_BYTES)
        arena.peak = max(arena.peak, arena.used)
        return view

    def padded(self, rows: int) -> int:
        """The rows to allocate so that every column starts on a sector, even in float32."""
        return round_up(rows, 2 * VECTOR // self.parts)

    def is_aligned(self, view: Matrices) -> bool:
        step = VECTOR // self.parts
        sizes = view.offset, view.rows, view.col_stride, view.batch_stride
        return view.row_stride == 1 and all(size % step == 0 for size in sizes)

    def staging(self, target: Matrices) -> Matrices:
        """Where the blocked kernels build ``target``: in place, or in a padded buffer."""
        if self.is_aligned(target):
            return target
        return self.allocate(target.batch, self.padded(target.rows), target.cols)

    @contextmanager
    def scope(self) -> Iterator[None]:
        arena = self._arenas[self._look_ahead]
        used = arena.used
        yield
        arena.used = used

    def within_budget(self, emit: Callable[[], None]) -> bool:
        """Call ``emit``, and undo it if that takes the workspace over the budget."""
        first_launch, joins = len(self.launches), self._joins
        peaks = [arena.peak for arena in self._arenas]
        emit()
        if self.workspace <= self.budget:
            return True
        del self.launches[first_launch:]
        self._joins = joins
        self._arenas[0].peak, self._arenas[1].peak = peaks
        return False

    def in_parts(self, batch: int, emit: Callable[[range], None]) -> None:
        """Call ``emit`` on equal parts of a batch, as few as keep the workspace in budget."""
        arena, look_ahead_arena = self._arenas
        count, earlier = 1, (arena.peak, look_ahead_arena.peak)
        first_launch = len(self.launches)
        while True:
            size = cdiv(batch, count)
            arena.peak, look_ahead_arena.peak = arena.used, earlier[1]
            with self.scope():
                emit(range(size))
            if self.workspace <= self.budget or size == 1:
                break
            del self.launches[first_launch:]
            excess = (self.workspace - arena.used) / max(self.budget - arena.used, 1)
            count = max(count + 1, int(count * excess))
        arena.peak = max(arena.peak, earlier[0])
        for start in range(size, batch, size):
            with self.scope():
                emit(range(start, min(start + size, batch)))
