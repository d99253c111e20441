# Every target sets up its own environment from python3 alone.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TOOLS := $(CURDIR)/$(VENV)/tools
READY := $(VENV)/.ready

.PHONY: demo test test-full lint scorecard lock

demo: $(READY)
	$(BIN)/torchhound demo

test: $(READY)
	$(BIN)/pytest -m "not full"

test-full: $(READY)
	@command -v minio >/dev/null || test -x $(TOOLS)/bin/minio || ! command -v micromamba >/dev/null || \
		micromamba create --yes --quiet --prefix $(TOOLS) --override-channels --channel conda-forge minio-server
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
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
