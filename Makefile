# Each target first sets up .venv, if it has to.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Only what is imported gets compiled, and only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test acceptance tables lint format

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("vct107 needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/vct107 demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Tests that share a costly fixture have an `xdist_group`. The others go to whichever worker is free.
acceptance: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m acceptance --numprocesses auto --maxprocesses 4 --dist loadgroup -rfExP

tables: $(INSTALLED)
	$(BIN)/python -m experiments tables
	PYTHONPATH=tests $(BIN)/python -m calibration

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
