PYTHON ?= python3
BIN := .venv/bin
DATA ?= data
# All of them, or some that `python -m benchmarks --help` lists.
PARTS ?=

.PHONY: demo test lint bench gpu-pack gpu-check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet $(PIP_FLAGS) -c constraints.txt -e '.[dev]'
	touch $@ .venv/.core

.venv/.rivals: benchmarks/rivals.txt .venv/.dev
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/rivals -r $<
	touch $@

demo: .venv/.core
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh demo/run.sh

# The tests make and drop many large arrays. With these settings, glibc reuses their memory.
MALLOC := glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=500000000

test: .venv/.dev
	GLIBC_TUNABLES=$(MALLOC) OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.rivals
	$(BIN)/python -m benchmarks $(DATA) $(PARTS) --write

gpu-pack: .venv/.core
	$(BIN)/python -m benchmarks.gpu pack .gpu-check $(DATA)

.gpu-check:
	$(MAKE) gpu-pack

# Installs nothing, so that it needs no network: with no .venv, PYTHON must have the dependencies.
gpu-check: | .gpu-check
	HF_HUB_OFFLINE=1 PYTHONPATH="src:$$PYTHONPATH" $(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu check .gpu-check
