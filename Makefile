PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test setup compile lint lint-python generate lock wheel

demo: $(READY)
	$(BIN)/stockade demo

test: compile
	$(BIN)/pytest -n auto --dist loadgroup $(ARGS)

setup:: $(READY)

# A sandbox cannot write bytecode, and under PYTHONDONTWRITEBYTECODE nothing else does.
compile: $(READY)
	$(BIN)/python -m compileall -q host runner proto/python sdk/python sdk/adapters/mcp

lint: lint-python

lint-python: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for main in extensions/*/main.py; do $(BIN)/mypy $$main || exit 1; done
	$(BIN)/lint-imports
	$(BIN)/buf lint proto

generate: $(READY)
	$(BIN)/python scripts/generate.py

lock:
	$(BIN)/uv pip compile --quiet --universal --generate-hashes --python-version 3.11 --no-header \
		--no-annotate --all-extras --group dev pyproject.toml -o requirements.lock

wheel: $(READY)
	STOCKADE_REQUIRE_PAGE=1 $(BIN)/hatchling build -t wheel

$(READY): pyproject.toml requirements.lock
	$(PYTHON) scripts/bootstrap.py $(VENV)
	touch $@

# Each other language adds to setup and lint.
include $(wildcard mk/*.mk)
