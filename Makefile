# Each target makes its own virtual environment and installs what it needs there.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
OLDEST := .venv-oldest

.PHONY: test quick lint test-oldest docs demo bench accuracy truth clean
.DELETE_ON_ERROR:

test: lint docs
	$(BIN)/pytest -n 2

quick: lint
	$(BIN)/pytest -n 2 -m "not slow"

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every `name>=version` of pyproject.toml at exactly that version.
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -nE 's/.*"([a-z0-9-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(OLDEST)/pins.txt
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --no-cache --python $(OLDEST) \
		--constraint $(OLDEST)/pins.txt ".[dev,examples,dask]"
	$(OLDEST)/bin/pytest -n 2 tests

# A broken link, a page that is in no menu or a malformed docstring is an error.
docs: $(VENV)/has-test
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs output/site
	@echo Open output/site/index.html

demo: FILED := --id policy --spec output/tariff.toml --at year=2026
demo: $(VENV)/has-demo
	$(BIN)/tailsvm demo danish
	$(BIN)/tailsvm demo pricing
	$(BIN)/tailsvm fit output/fires_by_year.csv --target loss --distribution --date year \
		--layer 50xs50 --output output/fires.tsvm --report output/fires.html
	$(BIN)/tailsvm annual output/fires.tsvm --treaty 50xs50 --reinstatements 1,1 \
		--report output/treaty.html
	$(BIN)/tailsvm demo motor
	$(BIN)/tailsvm fit output/policies.csv --target nclaims --family poisson --exposure years \
		$(FILED) --table output/counts.xlsx --report output/motor.html
	$(BIN)/tailsvm fit output/claims.csv --target amount --family gamma \
		$(FILED) --table output/sizes.xlsx
	$(BIN)/tailsvm combine output/counts.xlsx output/sizes.xlsx --output output/premium.xlsx
	$(BIN)/tailsvm evaluate output/premium.xlsx output/next_year.csv --target cost \
		--exposure years --against current_premium --output output/review.html
	$(BIN)/tailsvm predict output/premium.xlsx output/quotes.csv --exposure 1 --explain
	@echo Open fires.html, treaty.html, motor.html, review.html and premium.xlsx in output/

bench: $(VENV)/has-bench
	$(BIN)/python benchmarks/speed.py

accuracy: $(VENV)/has-bench
	$(BIN)/python benchmarks/accuracy.py

truth: $(VENV)/has-bench
	$(BIN)/python benchmarks/truth.py

clean:
	find src tests benchmarks -name __pycache__ -prune -exec rm -r {} +
	rm -rf .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache .grimp_cache
	rm -rf dist $(OLDEST)

$(VENV)/has-test: EXTRAS := dev,examples,dask
$(VENV)/has-demo: EXTRAS := examples
$(VENV)/has-bench: EXTRAS := bench,examples

# uv takes a fifth of pip's time.
# Python writes bytecode for the modules that are used, which are a small part of those installed.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(VENV) --editable ".[$(EXTRAS)]"
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
