# Every target sets up its own environment from python3 alone.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# One more worker than cores, because many tests wait for other processes.
PYTEST := $(BIN)/pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 8 --dist loadfile
READY := $(VENV)/.ready
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-full lint scorecard lock

demo: $(READY)
	$(BIN)/torchhound demo

test: $(READY)
	$(PYTEST) -m "not full"

test-full: $(READY)
	tests/install_programs.sh $(VENV)/tools
	MEANWHILE='$(PYTEST) -m "not cluster"' tests/cluster/run.sh $(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# make scorecard DATA=folder [PARTS="verdicts changes"]
scorecard: $(READY)
	$(BIN)/python -m tests.scorecard $(if $(DATA),--data "$(DATA)") $(PARTS)

lock: $(READY)
	$(BIN)/uv pip compile pyproject.toml --extra airflow --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock

# uv does not read pip's settings, so the engine's own translation of them is put in front of it.
$(READY): pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "torchhound needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/python -I bench/torchhound/builds/pip_settings.py $(BIN)/uv pip install --quiet --python $(BIN)/python \
		--compile-bytecode --requirement requirements.lock --editable .
	touch $@
