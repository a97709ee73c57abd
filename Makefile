# Each target makes its own virtual environment and installs what it needs there.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: test demo bench accuracy clean
.DELETE_ON_ERROR:

test: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2

demo: $(VENV)/has-demo
	$(BIN)/tailsvm demo danish
	$(BIN)/tailsvm fit output/danish.csv --target loss --tail 0.99,0.999 \
		--output output/danish.tsvm --report output/danish.html

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/speed.py

accuracy: $(VENV)/has-bench
	$(BIN)/python benchmarks/accuracy.py

# Numba keeps its compiled code in __pycache__.
clean:
	find src tests benchmarks -name __pycache__ -prune -exec rm -r {} +
	rm -rf .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache .grimp_cache dist

$(VENV)/has-test: EXTRAS := dev,examples,dask
$(VENV)/has-demo: EXTRAS := examples
$(VENV)/has-bench: EXTRAS := bench,examples

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
