PYTHON ?= python3
BIN := .venv/bin
QUIX := .cache/quix
UV := .cache/uv/bin/uv

# Or each process would compile the source of all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo run-demo test lint kafka bench config

# After an install, a second core compiles the loops that the demo has not come to yet.
demo: .venv/installed
	@$(MAKE) --no-print-directory --jobs 2 .venv/compiled run-demo

run-demo:
	$(BIN)/monitor demo

.venv/compiled: .venv/installed
	@$(BIN)/monitor compile > $@.log 2>&1 && touch $@ || cat $@.log

# Three processes keep two cores busy, as many tests wait for a broker, a timeout or a shared model.
test: .venv/installed-dev
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: .venv/installed-dev
	$(BIN)/python -m tests.kafka.broker

bench: .venv/installed-dev $(QUIX)
	$(BIN)/python -m benchmarks $(ONLY)

# Quix Streams pins older libraries than the monitor needs, so that peer gets an environment of its own.
$(QUIX): .venv/pyvenv.cfg
	$(UV) venv --quiet --clear --python $(BIN)/python $@
	$(UV) pip install --quiet --compile-bytecode --python $@/bin/python quixstreams msgspec numpy

config: .venv/installed
	$(BIN)/python -m monitor.settings.reference > config.yaml

$(UV):
	$(PYTHON) -m venv .cache/uv
	.cache/uv/bin/pip install --quiet uv

# uv finds the Python that .python-version names, or fetches it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(UV) pip install --quiet --python $(BIN)/python --editable .
	@touch $@

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	@touch $@
