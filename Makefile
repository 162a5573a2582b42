# `make demo` and `make test` work on a fresh machine: each makes .venv and installs what it needs.
#
# For an Intel GPU:    make demo TORCH_INDEX=https://download.pytorch.org/whl/xpu
# For another torch:   make test VENV=.venv-2.11 TORCH=torch==2.11.0 ONEAPI=2025.3

PYTHON ?= python3
VENV ?= .venv
TORCH ?= torch==2.13.0
TORCH_INDEX ?=
# The oneAPI release that an XPU build of that torch links: see third_party/oneapi.json.
ONEAPI ?= 2026.0
WORKERS ?= 2

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
RUNTIME := $(foreach wheel,intel-sycl-rt intel-opencl-rt mkl-devel-dpcpp,'$(wheel)==$(ONEAPI).*')
CPP := $(shell find src -name '*.cpp' -o -name '*.h')

.PHONY: demo test lint format report

demo: $(VENV)/.runtime
	$(BIN)/torch-xpu-linalg demo

test: lint
	$(BIN)/torch-xpu-linalg verify
	$(BIN)/python -m pytest -q -n $(WORKERS) --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CPP) && echo "clang-format: ok"
	$(BIN)/mypy

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CPP)

# docs/results.md and its charts, from benchmarks/*.json.
report: $(VENV)/.dev
	$(BIN)/python benchmarks/report.py

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '$(TORCH)' $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(INSTALL) --editable '.[xpu]' '$(TORCH)' $(RUNTIME)
	touch $@

# A GPU build of torch brings its own Triton. The CPU build needs one for the kernels' tests.
$(VENV)/.dev: $(VENV)/.runtime
	$(INSTALL) --editable '.[xpu,onednn,dev]' '$(TORCH)' $(RUNTIME) 'onednn==$(ONEAPI).*' 'onednn-devel==$(ONEAPI).*'
	$(BIN)/python -c 'import triton' 2>/dev/null || $(INSTALL) triton==3.7.1
	touch $@
