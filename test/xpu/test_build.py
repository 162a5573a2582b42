"""The build's cache, lock and messages, on a CMake project that compiles nothing."""

import warnings
from dataclasses import replace

import pytest
import torch

import torch_xpu_linalg as txl
from torch_xpu_linalg.xpu import SetupError, _build, _library, _toolchain

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(fake NONE)
add_custom_target(library ALL COMMAND sh "${PROJECT_SOURCE_DIR}/build.sh" "${COUNTER}" VERBATIM)
"""
SUCCEED = f'echo run >> "$1"; echo library > {_build.LIBRARY_NAME}'


@pytest.fixture
def cache(tmp_path, monkeypatch):
    directory = tmp_path / "a cache with spaces"
    monkeypatch.setenv("TORCH_XPU_LINALG_CACHE", str(directory))
    return directory


@pytest.fixture
def counter(tmp_path):
    return tmp_path / "builds"


def fake_recipe(counter, script=SUCCEED):
    sources = {"CMakeLists.txt": PROJECT.encode(), "build.sh": script.encode()}
    return _build.Recipe("host", {"COUNTER": str(counter)}, {"torch": "1"}, sources)


def builds(counter):
    return len(counter.read_text().split())


def test_builds_once_and_says_so(cache, counter, capsys):
    library = _build.ensure_built(fake_recipe(counter))
    assert library.is_relative_to(cache)
    assert "building the native library" in capsys.readouterr().err
    assert _build.ensure_built(fake_recipe(counter)) == library
    assert builds(counter) == 1
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("field", ["options", "versions", "sources"])
def test_every_input_is_in_the_key(counter, field):
    recipe = fake_recipe(counter)
    changed = replace(recipe, **{field: {**getattr(recipe, field), "one": "more"}})
    assert changed.directory != recipe.directory


@pytest.mark.parametrize("suffix", [".so", ".sha256"])
def test_a_damaged_cache_is_rebuilt(cache, counter, suffix):
    library = _build.ensure_built(fake_recipe(counter))
    library.with_suffix(suffix).write_bytes(b"\xff")
    assert _build.ensure_built(fake_recipe(counter)).read_text() == "library\n"
    assert builds(counter) == 2


def test_an_unwritable_cache_names_the_fix(cache, counter):
    cache.write_text("a file, which not even root can make a directory in")
    with pytest.raises(SetupError, match="Set TORCH_XPU_LINALG_CACHE to a writable directory"):
        _build.ensure_built(fake_recipe(counter))


def test_a_failed_build_quotes_the_error_and_caches_nothing(cache, counter):
    recipe = fake_recipe(counter, f"{SUCCEED}; echo 'a.cpp:1: error: no such thing'; exit 1")
    for _ in range(2):
        with pytest.raises(SetupError, match=r"(?s)error: no such thing.*build\.log"):
            _build.ensure_built(recipe)
    assert builds(counter) == 1
    assert _build.cached_library(recipe) is None
    assert not list(recipe.directory.glob("work-*"))


def test_four_processes_share_one_build_after_a_killed_one(cache, counter, run_python):
    stall = f'echo half > {_build.LIBRARY_NAME}; echo run > "$1"; exec sleep 2'
    recipe = fake_recipe(counter, f'[ -e "$1" ] || {{ {stall}; }}; sleep 1; {SUCCEED}')
    code = """
        import multiprocessing, pathlib, time
        from torch_xpu_linalg.xpu._build import Recipe, cached_library, ensure_built

        recipe, counter = eval(sys.argv[1]), pathlib.Path(sys.argv[2])
        fork = multiprocessing.get_context("fork")
        first = fork.Process(target=ensure_built, args=[recipe])
        first.start()
        while first.is_alive() and not counter.exists():
            time.sleep(0.02)
        first.kill()
        first.join()
        assert cached_library(recipe) is None
        with fork.Pool(4) as pool:
            libraries = pool.map(ensure_built, [recipe] * 4, chunksize=1)
        assert [library.read_text() for library in libraries] == ["library\\n"] * 4
    """
    result = run_python(code, repr(recipe), counter)
    assert builds(counter) == 2
    assert "waiting for another process" in result.stderr
    assert not list(recipe.directory.glob("work-*"))


def test_a_missing_compiler(cache, counter, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SetupError, match=r"No C\+\+ compiler.*no-such-compiler.*Install g\+\+"):
        _build.ensure_built(fake_recipe(counter))


def test_missing_cmake(cache, counter, monkeypatch):
    monkeypatch.setattr(_toolchain, "find_program", lambda name: None)
    with pytest.raises(SetupError, match="pip install cmake"):
        _build.ensure_built(fake_recipe(counter))


def pretend_installed(monkeypatch, versions):
    real = _toolchain.installed_version
    monkeypatch.setattr(_toolchain, "installed_version", lambda w: versions.get(w, real(w)))


@pytest.mark.parametrize(
    ("versions", "message"),
    [
        ({"mkl-include": "2020.1.0"}, "mkl-include 2020.1.0 doesn't match.*pip"),
        ({"intel-opencl-rt": None}, "intel-opencl-rt, which is missing.*pip install"),
    ],
)
def test_wheels_that_do_not_fit(monkeypatch, versions, message):
    pretend_installed(monkeypatch, versions)
    with pytest.raises(SetupError, match=message):
        txl.xpu.build("host")


def test_onednn_of_another_release_is_left_out(monkeypatch):
    pretend_installed(monkeypatch, {"onednn": "2020.1.0"})
    runtime = _toolchain.find_runtime("host")
    assert not runtime.has_onednn
    assert not any("dnnl" in library.name for library in runtime.libraries)


def test_a_missing_header(tmp_path, monkeypatch):
    (tmp_path / "include/sycl").mkdir(parents=True)
    (tmp_path / "include/sycl/sycl.hpp").touch()
    monkeypatch.setattr(_toolchain, "_library_directory", lambda *names: tmp_path / "lib")
    with pytest.raises(SetupError, match=r"lapack\.hpp.*pip install.*mkl"):
        txl.xpu.build("host")


def test_the_runtime_is_found_by_its_wheels_record(tmp_path, monkeypatch):
    site = tmp_path / "lib/python3/site-packages"
    info = site / "intel_sycl_rt-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: intel-sycl-rt\nVersion: 1\n")
    (info / "RECORD").write_text("../../__pycache__/libsycl.so.9-gdb.pyc,,\n../../libsycl.so.9,,\n")
    monkeypatch.syspath_prepend(site)
    assert _toolchain._library_directory("intel-sycl-rt", "libsycl") == tmp_path / "lib"


def test_an_xpu_torch_needs_its_pinned_runtime(monkeypatch):
    monkeypatch.setattr(torch.xpu, "_is_compiled", lambda: True)
    monkeypatch.setattr(torch, "__version__", "2.9.1+xpu")
    pretend_installed(monkeypatch, {"intel-sycl-rt": "2025.3.1"})
    with pytest.raises(SetupError, match=r"needs the oneAPI 2025\.2 runtime.*Reinstall torch"):
        txl.xpu.build("xpu")


def test_a_library_for_another_kind_of_torch_is_refused(host, monkeypatch):
    has_xpu = torch.xpu._is_compiled()
    monkeypatch.setattr(torch.xpu, "_is_compiled", lambda: not has_xpu)
    with pytest.raises(SetupError, match="disagree on XPU support"):
        _library.Library(_library.for_device(host).path)


def test_a_library_that_cannot_load(tmp_path):
    library = tmp_path / _build.LIBRARY_NAME
    library.write_text("not a library")
    with pytest.raises(SetupError, match="Can't load the native library"):
        _library.Library(library)


def test_a_failure_at_import_warns_once(monkeypatch):
    monkeypatch.setattr(txl.xpu, "_may_have_xpu", lambda: True)
    monkeypatch.setattr(txl.xpu, "_install_error", None)
    monkeypatch.setattr(torch.xpu, "_is_compiled", lambda: False)
    monkeypatch.setattr(_library, "loaded", {})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        txl.enable()
        txl.enable()
    (warning,) = caught
    assert "leaving XPU to stock PyTorch" in str(warning.message)
    assert "was built without XPU" in " ".join(txl.xpu.describe().values())
    assert txl.xpu.registered_overloads() == set()
