# Each target sets up what it needs in $(VENV). On a GPU box, add GPU=cuda13 or cuda12.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUFFIX := $(if $(GPU),-$(GPU))

.PHONY: demo test lint notebooks bench

demo: $(VENV)/has-plot$(SUFFIX)
	$(BIN)/python -m benchmarks.demo

test: $(VENV)/has-test$(SUFFIX)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(VENV)/has-lint$(SUFFIX)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# To keep the new outputs, add ARGS=--inplace.
notebooks: $(VENV)/has-notebooks$(SUFFIX)
	$(BIN)/jupyter-execute $(ARGS) notebooks/*.ipynb

# A forced BLAS kernel would slow the peers.
bench: $(VENV)/has-bench$(SUFFIX)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stem names the extras: has-test-cuda13 installs ".[test,cuda13]".
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$$(echo $* | tr - ,)]"
	touch $@
