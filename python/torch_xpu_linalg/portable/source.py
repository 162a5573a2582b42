"""Reads a kernel's source: its text with the headers in place, its parameters and constants."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._core.paths import source_root

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_COMMENT = re.compile(r"//.*")
_CONSTANTS = re.compile(r"^inline constexpr (?:int|char) (.*?);", re.MULTILINE | re.DOTALL)
_ENUMERATORS = re.compile(r"^enum \w+ \{(.*?)\}", re.MULTILINE | re.DOTALL)


class Parameter(NamedTuple):
    type: str  # "pointer", "Strided", "LocalMemory", or the name of a number's type
    name: str


@cache
def text_of(file: Path) -> str:
    """One text for both compilers, and for the key of their caches. Each header stands once."""
    folders = (
        file.parent,
        Path(__file__).with_name("kernels"),
        source_root() / "src/ATen/native/xpu/runtime/kernels",
    )
    included: set[str] = set()

    def expand(path: Path) -> str:
        text = path.read_text(encoding="utf-8").replace("#pragma once", "")
        return _INCLUDE.sub(lambda match: header(match[1]), text)

    def header(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        return expand(next(path for folder in folders if (path := folder / name).is_file()))

    return expand(file)


def parameters_of(file: Path, kernel: str) -> list[Parameter]:
    signature = re.search(
        rf"KERNEL void (?:RESIDENT_GROUPS\(.*?\)\s+)?{kernel}\((.*?)\)", text_of(file), re.DOTALL
    )
    if signature is None:
        raise ValueError(f"{file.name} has no kernel named {kernel}")
    declarations = (text.strip().rpartition(" ") for text in signature[1].split(","))
    return [
        Parameter("pointer" if kind.endswith("*") else kind.partition("<")[0], name)
        for kind, _, name in declarations
    ]


def constant_of(file: Path, name: str) -> int:
    """An ``inline constexpr int`` or ``char``, or an enumerator, whose value is a plain number."""
    text = _COMMENT.sub("", text_of(file))
    for listed in _CONSTANTS.findall(text) + _ENUMERATORS.findall(text):
        value: int | None = -1
        for declared in listed.split(","):
            label, _, written = (part.strip() for part in declared.partition("="))
            if written:
                value = int(written) if re.fullmatch(r"-?(0|[1-9]\d*)", written) else None
            elif value is not None:  # an enumerator follows the one before
                value += 1
            if label == name and value is not None:
                return value
    raise ValueError(f"{file.name} does not define {name} as a plain number")
