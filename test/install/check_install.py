"""What a new user does, in a clean environment outside the checkout: ``make test-install``.

It downloads the newest torch and oneAPI, so ``make test`` leaves it out. The steps share one
environment, and run in order.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

ROOT = Path(__file__).parents[2]


class User:
    """Has a new environment and cache, with a space in their path, and has not activated it."""

    def __init__(self, home):
        self.home = home
        self.environment = os.environ | {"TORCH_XPU_LINALG_CACHE": str(home / "cache")}
        for name in ("PYTHONPATH", "OMP_NUM_THREADS", "TRITON_INTERPRET"):  # set by conftest.py
            self.environment.pop(name, None)
        subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)

    def run(self, program, *arguments, status=0, **environment):
        child = subprocess.run(
            [self.home / "venv/bin" / program, *arguments],
            cwd=self.home,
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(child.stdout)
        assert child.returncode == status
        return child.stdout

    def install(self, requirement):
        self.run("pip", "uninstall", "--quiet", "--yes", "torch-xpu-linalg")
        self.run("pip", "install", "--quiet", requirement)


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    home = tmp_path_factory.mktemp("user") / "new user"
    yield User(home)
    shutil.rmtree(home)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return {
        "wheel": next(folder.glob("*.whl")).as_uri(),
        "sdist": next(folder.glob("*.tar.gz")).as_uri(),
        "git": f"git+file://localhost{quote(str(ROOT))}",
    }


def test_a_plain_install_has_no_oneapi_and_says_what_is_missing(user, sources):
    user.install(sources["wheel"])
    assert not re.search(r"^(intel|mkl|onemkl|onednn|dpc)", user.run("pip", "freeze"), re.M)
    assert "Who serves each op" in user.run("torch-xpu-linalg", "doctor")
    output = user.run("torch-xpu-linalg", "demo", "--device=host", status=1)
    assert "pip install 'torch-xpu-linalg[xpu]'" in output
    assert "Traceback" not in output


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_demo_verify_and_autoload(user, sources, source):
    user.install(f"torch-xpu-linalg[xpu] @ {sources[source]}")
    assert "Every error is within the gate" in user.run("torch-xpu-linalg", "demo")
    assert re.search(r"^(\d+) of \1 overloads", user.run("torch-xpu-linalg", "verify"), re.M)
    code = "import sys, torch; print(sys.modules['torch_xpu_linalg'].__file__)"
    assert str(user.home) in user.run("python", "-c", code, TORCH_XPU_LINALG_AUTOLOAD="1")
