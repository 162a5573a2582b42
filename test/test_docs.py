"""The manual's examples run."""

import re
from pathlib import Path

from support import ran_on

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(page):
    """Runs a page's ``python`` blocks as one program. ``py`` marks one that cannot run here."""
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    assert blocks
    exec(compile("\n".join(blocks), str(page), "exec"), {})


def test_api(device):
    with ran_on():
        run_examples(DOCS / "api.md")


def test_accuracy():
    run_examples(DOCS / "accuracy.md")
