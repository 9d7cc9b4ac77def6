PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-slow test-gpu lint format docs bench

demo: $(VENV)/.installed
	$(BIN)/python -m lcx +experiment=ltsf/quick
	@echo "To have lcx on your PATH: source $(BIN)/activate"

# The tests' models are too small for threads to help, so two processes take one each.
test: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -m slow

# On a simulated GPU, which must be in place before torch is imported.
test-gpu: $(VENV)/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -p tests.gpu.simulated -rs tests/gpu

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Every page is read afresh, or a link into a page that has since changed would go unchecked.
docs: $(VENV)/.installed-docs
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs . build/docs
	@echo "Open build/docs/index.html in a browser."

bench: $(VENV)/.installed-bench
	$(BIN)/python tools/bench.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing lcx into $(VENV). The first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

# The tests compare forecasting's scores with fev's. Its own requirements would hold datasets at an older version.
# flash-linear-attention is an oracle too. It stays off the import path, where transformers would find it and use it.
$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps fev
	$(INSTALL) --no-deps --upgrade --target $(VENV)/oracles einops fla-core
	@touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable ".[$*]"
	@touch $@
