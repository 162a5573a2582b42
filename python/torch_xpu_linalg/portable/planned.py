"""Kernels in our SYCL subset as launches of a CUDA plan, beside Triton's."""

from dataclasses import dataclass
from pathlib import Path

from ..cuda import nvrtc
from ..cuda.driver import Binary
from ..cuda.schedule import Scalar, Variant, variant_of
from .source import Parameter, constant_of, parameters_of, text_of

_FORMATS = {"pointer": "Q", "int": "i", "int64_t": "q"}


@dataclass(frozen=True)
class Source:
    """A file of kernels that take pointers, then integers, then their ``LocalMemory``.

    Each calls ``await_earlier_launches`` before it touches global memory.
    """

    package: str
    file: Path

    def variant(
        self,
        kernel: str,
        scalar: Scalar,
        warps: int,
        local_bytes: int,
        most_warps: int | None = None,
        cooperative: bool = False,
        **macros: int,
    ) -> Variant:
        """Those with the same ``most_warps`` share a compilation."""
        macros |= {
            "COMPLEX": scalar.parts - 1,
            "MAX_GROUP": (most_warps or warps) * nvrtc.LANES,
            "LOCAL_BYTES": local_bytes,
            "COOPERATIVE": cooperative,
        }
        return variant_of(self.package, kernel, scalar, "", warps, 1, cooperative, self, **macros)

    def on_tiles(self, kernel: str, scalar: Scalar) -> Variant:
        """For work-groups of one warp, which move a ``Transposer`` of ``kernels/Transposer.h``."""
        entries = nvrtc.LANES * (nvrtc.LANES + 1)
        return self.variant(kernel, scalar, 1, entries * scalar.real_bytes * scalar.parts)

    def constant(self, name: str) -> int:
        return constant_of(self.file, name)

    def parameters(self, variant: Variant) -> list[Parameter]:
        """Those that a launch gives values to."""
        return parameters_of(self.file, variant.kernel)[:-1]

    def for_compiler(self, variant: Variant) -> tuple[str, str, tuple[str, ...]]:
        """The file's name, its text and its macros."""
        double = variant.real_bytes == 8
        macros = {"REAL": "double" if double else "float", "SUB_GROUP": nvrtc.LANES, "GPU": 1}
        macros |= {name: int(value) for name, value in variant.constants}
        return self.file.name, text_of(self.file), tuple(f"{x}={y}" for x, y in macros.items())

    def path_of(self, variant: Variant, capability: int) -> Path:
        return nvrtc.path_of(*self.for_compiler(variant), capability)

    def binary(self, variant: Variant, capability: int) -> Binary:
        given = self.parameters(variant)
        return Binary(
            nvrtc.compile_source(*self.for_compiler(variant), capability),
            variant.kernel,
            [name for _, name in given],
            "".join(_FORMATS[kind] for kind, _ in given),
            variant.warps * nvrtc.LANES,
            variant["LOCAL_BYTES"],
            variant.cooperative,
            overlaps=capability >= 90 and not variant.cooperative,
        )
