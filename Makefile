PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint install gpu-check

demo: install
	$(BIN)/python docs/demo.py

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

install: $(VENV)/installed

# Torch goes first, so that the tested version is in place before anything else asks for one.
$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt torch
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
