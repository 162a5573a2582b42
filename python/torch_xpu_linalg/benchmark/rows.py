"""What to measure. ``rows.csv`` lists the standard rows, with their targets on an H100."""

import csv
import random
import re
from dataclasses import dataclass
from pathlib import Path

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    group: str
    op: str  # a key of WORKLOADS, with "_N" after it for an op that takes N more columns
    shape: str
    dtype: str
    target_ms: float | None = None

    @property
    def label(self) -> str:
        return f"{self.group}/{self.op}/{self.shape}/{self.dtype}"


def standard_rows(kind: str | None) -> list[Row]:
    """The rows that suit a kind of device, or all of them."""
    with Path(__file__).with_name("rows.csv").open(newline="") as file:
        return [
            Row(
                line["group"],
                line["op"],
                line["shape"],
                line["dtype"],
                float(line["target_ms"]) if line["target_ms"] else None,
            )
            for line in csv.DictReader(file)
            if kind is None or kind in line["devices"].split()
        ]


def parse_shape(text: str) -> Shape:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*)+", text):
        raise ValueError(f"a shape is two or more positive sizes, like 64x512x512; got {text!r}")
    return tuple(map(int, text.split("x")))


def parse_shape_list(text: str) -> list[Shape]:
    """``2x8x8+3x4-9x5`` is two 8×8 matrices, then three of 4 to 9 rows and 5 columns."""
    sizes = random.Random(0)
    shapes: list[Shape] = []
    for term in text.split("+"):
        match = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)(?:-(\d+))?x([1-9]\d*)(?:-(\d+))?", term)
        if not match:
            raise ValueError(f"a list of shapes looks like 2x8x8+3x4-9x5; got {text!r}")
        count, m, most_m, n, most_n = (int(number or 0) for number in match.groups())
        shapes += [
            (sizes.randint(m, max(m, most_m)), sizes.randint(n, max(n, most_n)))
            for _ in range(count)
        ]
    return shapes
