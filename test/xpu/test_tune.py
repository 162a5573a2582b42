"""The default routes, ``tune``, and the file that it saves."""

import json

import pytest
import torch

import torch_xpu_linalg as txl
from support import name_of, randn
from torch_xpu_linalg import cli
from torch_xpu_linalg.cli.tune import find_bounds
from torch_xpu_linalg.xpu import _library, _tuning
from torch_xpu_linalg.xpu._tuning import Route


@pytest.fixture
def library(host):
    return _library.for_device(host)


@pytest.fixture
def path(library, tmp_path):
    """Where the tuning file goes in this test, which starts without one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCH_XPU_LINALG_CACHE", str(tmp_path))
        _tuning.load("host", library)
        yield _tuning.path_for("host")
    _tuning.load("host", library)


def route_of(shape, dtype=torch.float32):
    with txl.trace() as calls:
        torch.geqrf(randn(shape, dtype).to(txl.host_device()))
    (call,) = calls
    return call


@pytest.mark.parametrize(
    ("shape", "dtype", "regime", "backend"),
    [
        ((3, 3), torch.float32, "tiny", "sycl"),
        ((2, 128, 128), torch.float32, "small", "sycl"),
        ((2, 128, 128), torch.complex64, "small", "onemkl"),
        ((4096, 64), torch.float32, "tall", "sycl"),
        ((2, 4096, 64), torch.float32, "tall", "onemkl"),
        ((4096, 65), torch.float32, "tall", "onemkl"),
        ((8, 130, 130), torch.float32, "medium", "onemkl"),
    ],
    ids=name_of,
)
def test_default_routes_of_the_host_device(path, shape, dtype, regime, backend):
    call = route_of(shape, dtype)
    assert call.backend == backend
    assert call.reason.startswith(f"geqrf: {regime} matrices; the default table")


def test_a_saved_route_bounds_only_its_own_calls(library, path):
    route = Route("geqrf", "float32", "tiny", min_batch=3, max_reflectors=4)
    _tuning.write(path, library.text("txl_device_name"), [route])
    _tuning.load("host", library)
    backends = [route_of(shape).backend for shape in [(3, 4, 4), (2, 4, 4), (3, 5, 5)]]
    assert backends == ["sycl", "onemkl", "onemkl"]
    assert "the tuning file" in route_of((2, 4, 4)).reason
    assert "the default table" in route_of((2, 4, 4), torch.float64).reason
    assert "the default table" in route_of((2, 40, 40)).reason
    with txl.use_backend("sycl"):
        assert route_of((2, 4, 4)).backend == "sycl"


ALL_TO_ONEMKL = Route("geqrf", "float32", "tiny", min_batch=1, max_reflectors=0)


def edited(**changes):
    return lambda text: json.dumps({**json.loads(text), **changes})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1, 2]", "damaged"),
        (lambda text: text.replace("min_batch", "batch"), "damaged"),
        (lambda text: text.replace('"tiny"', '"vast"'), "no route geqrf/float32/vast"),
        (lambda text: text.replace('"min_batch": 1', '"min_batch": -1'), "-1 is not a count"),
        (lambda text: text.replace('"min_batch": 1', '"min_batch": 1e99'), "is not a count"),
        (edited(device=None), "names no device"),
        (edited(version=0), "its version is 0"),
        (edited(onemkl="2001.0"), "its onemkl is '2001.0'"),
    ],
)
def test_a_bad_file_is_ignored_with_a_warning(library, path, damage, cause):
    _tuning.write(path, library.text("txl_device_name"), [ALL_TO_ONEMKL])
    path.write_text(damage(path.read_text()))
    with pytest.warns(UserWarning, match=f"Ignoring .*{cause}"):
        _tuning.load("host", library)
    assert route_of((3, 3)).backend == "sycl"


def test_another_devices_file_is_ignored_with_one_warning(library, path):
    _tuning.write(path, "Some Other GPU", [ALL_TO_ONEMKL])
    _tuning.load("host", library)
    with pytest.warns(UserWarning, match="Ignoring .* measured on Some Other GPU") as warned:
        assert [route_of((3, 3)).backend for _ in range(2)] == ["sycl", "sycl"]
    assert len(warned) == 1


def test_activating_the_library_reads_the_file(library, path, monkeypatch):
    _tuning.write(path, library.text("txl_device_name"), [ALL_TO_ONEMKL])
    monkeypatch.setattr(_library._control, "subscribe", lambda listener: None)
    _library.activate("host", library)
    assert route_of((3, 3)).backend == "onemkl"
    assert str(path) in txl.xpu.describe()["QR routes"]


def test_tune_adds_to_the_file_and_reset_removes_it(library, path):
    kept = Route("orgqr", "float64", "tall", min_batch=5, max_reflectors=7)
    _tuning.write(path, library.text("txl_device_name"), [kept])
    options = "--op geqrf --dtype float32 --regime tiny --elements 500 --budget 0"
    assert cli.main(["tune", "--device", "host", *options.split()]) == 0
    _, (first, measured) = _tuning.read(path)
    assert first == kept
    assert (measured.op, measured.dtype, measured.regime) == ("geqrf", "float32", "tiny")
    assert "the tuning file" in route_of((3, 3)).reason

    assert cli.main(["tune", "--device", "host", "--reset"]) == 0
    assert not path.exists()


@pytest.mark.parametrize(
    ("regime", "contest", "bounds"),
    [
        ("small", lambda batch, size: True, (1, None)),
        ("small", lambda batch, size: False, (1, 0)),
        ("small", lambda batch, size: size[1] <= 32 and batch >= 10, (16, 32)),
        ("tall", lambda batch, size: True, (1, 256)),
        ("tiny", lambda batch, size: True if size[0] < 10 else None, (1, None)),
        ("tiny", lambda batch, size: None, None),
    ],
)
def test_bounds_enclose_the_wins(regime, contest, bounds):
    assert find_bounds(regime, contest, elements=2**20) == bounds
