import os
import subprocess
import sys
import textwrap

import pytest

import torch_xpu_linalg as txl


@pytest.fixture
def host():
    return txl.host_device()


@pytest.fixture
def run_python():
    """Run code in a fresh process, and assert that it exits cleanly."""

    def run(code, *arguments, **environment):
        imports = "import sys, torch, torch_xpu_linalg as txl\n"
        result = subprocess.run(
            [sys.executable, "-c", imports + textwrap.dedent(code), *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
