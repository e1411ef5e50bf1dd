# Each target sets up what it needs in its own virtual environment. Override PYTHON to pick an interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-all lint docs bench clean

demo: $(VENV)/.base
	$(BIN)/walkfold run demo --out results/demo

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not slow"

test-slow: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m slow

test-all: test test-slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.test
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/picture.py
	$(BIN)/jupyter execute --inplace docs/example.ipynb

# The peers pin older libraries, so they get an environment of their own. ONLY="arima engine" picks groups.
bench: $(VENV)-bench/.ready
	$(VENV)-bench/bin/python benchmarks/run.py $(ONLY)

clean:
	rm -rf $(VENV) $(VENV)-bench build dist *.egg-info

$(VENV)/.base: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@

$(VENV)-bench/.ready: setup.cfg
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/python -m pip install --quiet --editable ".[bench]"
	touch $@
