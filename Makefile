PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench

demo: .venv/runtime
	@$(BIN)/python -m harness.demo

test: .venv/everything
	$(BIN)/pytest

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/everything
	$(BIN)/python -m benchmarks.service

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,dev]'
	@touch $@ .venv/runtime
