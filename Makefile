PYTHON ?= python3
DIST ?= dist
BIN := .venv/bin
READY := .venv/.ready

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
	$(BIN)/pytest tests/cluster --durations=10

test-quick: setup
	$(BIN)/pytest tests/unit --numprocesses=2

test-slow: setup
	$(BIN)/pytest tests/slow

generate: setup
	$(BIN)/python -m tools.generate

benchmark: setup
	$(BIN)/python -m benchmarks $(PARTS)

plugin:
	@$(PYTHON) -m tools.package $(DIST)
