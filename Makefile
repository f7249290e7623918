PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: serve test lint crash-test bench pins

serve: .venv/.serve
	$(BIN)/tembr models pull --set-up
	$(BIN)/tembr serve --local

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@if $(BIN)/pip show --quiet torch 2>/dev/null; then $(BIN)/mypy; else \
		echo "PyTorch is not installed, so mypy leaves out the training code."; \
		$(BIN)/mypy --exclude /training/ --follow-imports silent; fi
	$(BIN)/lint-imports

crash-test: .venv/.dev
	$(BIN)/pytest tests/system/test_server.py -k kills --kills 100

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# PyTorch's pin loses its +cpu, so that any build satisfies it. Setuptools stays free for `bench`.
pins:
	{ echo "# The tested versions, written by \`make pins\`."; \
		$(BIN)/pip freeze --exclude-editable --exclude setuptools | sed 's/+.*//'; } >constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@

# The peers' own requirements would bring in a compiler and GPU libraries.
.venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[bench]'
	$(INSTALL) --no-deps resemblyzer==0.1.4 senko==0.2.2
	touch $@
