"""The programs in examples/ run, reach our kernels, and agree with stock."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from support import ran_on

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(device, monkeypatch, capsys):
    def run(name, options):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *options.split()])
        with ran_on(op="linalg_qr"):
            runpy.run_path(EXAMPLES / name, run_name="__main__")
        output = capsys.readouterr().out
        differences = re.findall(r"speed-up [\d.]+x, relative difference (\S+)", output)
        assert len(differences) == 2
        assert all(float(difference) < 1e-4 for difference in differences)
        return output

    return run


def test_soap_refresh(run_example):
    run_example("soap_refresh.py", "--layers 1 --width 12 --hidden 16 --steps 3")


def test_kalman_filter(run_example):
    output = run_example("kalman_filter.py", "--filters 32")
    assert float(output.split()[-1]) < 0.15  # the velocities' own RMS is 1
