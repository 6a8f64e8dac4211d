# Every target sets up what it needs in .venv. ARGS goes to the command: make test ARGS="-k replay"

PYTHON ?= $(shell for name in python$$(cat .python-version) python3; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint bench bench-peers soak

demo: .venv/.base
	$(BIN)/stream-ingest demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo .ci/importlinter.ini

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

bench-peers: .venv/.dev
	$(BIN)/python -m tests.benchmarks.peers $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.soak $(ARGS)

$(BIN)/pip: .python-version
	$(or $(PYTHON),$(error Python 3.14 or later is needed; install it, or name it: make PYTHON=/path/to/python)) -m venv --clear .venv

.venv/.base: pyproject.toml $(BIN)/pip
	$(INSTALL) .
	@$(BIN)/python -m compileall -q stream_ingest
	@touch $@

.venv/.dev: pyproject.toml $(BIN)/pip
	$(INSTALL) '.[dev]'
	@$(BIN)/python -m compileall -q stream_ingest
	@touch $@ .venv/.base
