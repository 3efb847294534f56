PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint docs

# The main job: check the protocol, then judge a real run in which the leader was killed.
run: .venv/.installed
	$(BIN)/zab check
	$(BIN)/zab replay traces/leader-kill-3.8.0.tar.xz

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes the generated parts of the manual anew.
docs: .venv/.installed-dev
	$(BIN)/python -m tests.support.guarantees
	$(BIN)/python -m tests.support.tables

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
