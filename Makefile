PYTHON ?= python3
DIST ?= dist
BIN := .venv/bin
READY := .venv/.ready
# These mostly wait for pip or for processes to start, so two run at a time, longest first. The others time their faults.
PATIENT := $(patsubst %,tests/cluster/test_%.py,other_clusters model_in_use numpy_1 engines command script_recipe kubernetes train_recipe flow)

.PHONY: setup demo test test-quick test-slow lint generate benchmark plugin

setup: $(READY)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 10) else "Python 3.10 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	@$(BIN)/dku-ray demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint test-quick
	$(BIN)/pytest $(PATIENT) --numprocesses=2 --dist=loadfile --no-loadscope-reorder --durations=5
	$(BIN)/pytest tests/cluster $(PATIENT:%=--ignore=%) --durations=5

test-quick: setup
	$(BIN)/pytest tests/unit --numprocesses=2

test-slow: setup
	$(BIN)/pytest tests/cluster -m slow

generate: setup
	$(BIN)/python -m tools.generate

benchmark: setup
	$(BIN)/python -m benchmarks $(PARTS)

plugin:
	@$(PYTHON) -m tools.package $(DIST)
