PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint docs install gpu-check

demo: $(VENV)/core
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not exhaustive"

test-all: install
	$(BIN)/python -m pytest -n 2 --dist worksteal

# It installs nothing, so that it runs without a network: in .venv if there is one, and else with $(PYTHON).
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m benchmarks.gpu_check

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

install: $(VENV)/installed

# Torch goes first, so that the tested version is in place before anything else asks for one.
$(VENV)/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt torch
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/installed: $(VENV)/core
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
