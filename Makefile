PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint crash-test bench

serve: .venv/.serve
	$(BIN)/tembr serve --local

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

crash-test: .venv/.dev
	$(BIN)/pytest tests/system/test_server.py -k kills --kills 100

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The peers' own requirements would bring in a compiler and GPU libraries.
.venv/.bench: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/pip install --quiet --no-deps resemblyzer==0.1.4 senko==0.2.2
	touch $@
