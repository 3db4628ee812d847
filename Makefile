PYTHON ?= python3
BIN := .venv/bin
BENCH := .cache/bench-venv

.PHONY: demo test lint kafka bench config

demo: .venv/installed
	$(BIN)/monitor demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/installed-dev
	$(BIN)/python -m tests.kafka.broker

# The peers pin their own dependencies, so they get an environment of their own.
bench: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(BENCH)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BENCH)/bin/python --editable '.[dev,bench]'
	$(BENCH)/bin/python -m benchmarks $(ONLY)

config: .venv/installed
	$(BIN)/python -m monitor.settings.reference > config.yaml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	@touch $@
