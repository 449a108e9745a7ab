PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/.package
	$(BIN)/qke run --output-tag psd --psd-project

test: .venv/.group-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.group-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.group-bench
	$(BIN)/python tools/benchmark.py

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.group-%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
