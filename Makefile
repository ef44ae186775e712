PYTHON ?= python3
DIST ?= dist
BIN := .venv/bin
READY := .venv/.ready
# A file stays in one process, with its servers.
BY_FILE := --dist=loadfile --no-loadscope-reorder --durations=5

.PHONY: setup demo test test-quick test-more test-ludwig test-slow lint generate benchmark plugin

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

test: lint
	$(BIN)/pytest tests/cluster/recipes tests/unit --numprocesses=3 $(BY_FILE)
	@echo 'Not run here: scripts, faults and other environments (make test-more), and Ludwig itself (make test-ludwig).'

test-quick: setup
	$(BIN)/pytest tests/unit --numprocesses=3 --dist=worksteal

# The faults are timed, so they run alone.
test-more: setup
	$(BIN)/pytest tests/cluster/environments tests/cluster/scripts --numprocesses=2 $(BY_FILE)
	$(BIN)/pytest tests/cluster/faults --durations=5

test-ludwig: setup
	$(BIN)/pytest tests/cluster/ludwig --numprocesses=2 $(BY_FILE)

test-slow: setup
	$(BIN)/pytest tests/cluster -m slow

generate: setup
	$(BIN)/python -m tools.generate

benchmark: setup
	$(BIN)/python -m benchmarks $(PARTS)

plugin:
	@$(PYTHON) -m tools.package $(DIST)
