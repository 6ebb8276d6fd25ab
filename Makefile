PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
BASE_READY := .venv-base/.installed

.PHONY: install demo test test-fast test-extended test-engines test-peers

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# The base install, from a wheel. On Python 3.14 it has no PyTorch.
$(BASE_READY): pyproject.toml constraints.txt $(shell find src -type f -not -name '*.pyc')
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip wheel --quiet --no-deps --wheel-dir $(@D)/dist .
	$(@D)/bin/pip install --quiet --force-reinstall --no-deps $(@D)/dist/earguard-*.whl
	$(@D)/bin/pip install --quiet --constraint constraints.txt $(@D)/dist/earguard-*.whl
	touch $@

# `check` exits with status 1 for an attacked clip.
demo: $(BASE_READY)
	.venv-base/bin/earguard check samples/clean.wav
	.venv-base/bin/earguard check samples/attacked.wav; test $$? -eq 1

test: $(READY) $(BASE_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal -m "not extended"

test-extended: $(READY)
	OMP_NUM_THREADS=1 OMP_THREAD_LIMIT=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal -m extended

# The tests that load no model. Offline mode makes an unmarked test fail if it needs a download.
test-fast: $(READY)
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "not slow"

# TensorFlow, Lingvo, Vosk and faster-whisper: 3 GB more, in a venv of their own.
.venv-engines/.installed: pyproject.toml tests/engines/constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint tests/engines/constraints.txt --editable ".[dev-engines]"
	touch $@

test-engines: .venv-engines/.installed
	.venv-engines/bin/pytest -q -rs tests/engines

# LiveKit Agents, Pipecat and wyoming-faster-whisper. The tests convert models for the upstreams, which needs PyTorch.
.venv-peers/.installed: pyproject.toml tests/peers/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement tests/peers/requirements.txt --editable ".[serve,torch]"
	touch $@

test-peers: .venv-peers/.installed
	PATH="$(CURDIR)/.venv-peers/bin:$$PATH" .venv-peers/bin/pytest -q -rs tests/peers
