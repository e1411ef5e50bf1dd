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

# The peers get environments of their own. ONLY="arima engine" picks groups.
ONLY ?= $(patsubst benchmarks/bench_%.py,%,$(sort $(wildcard benchmarks/bench_*.py)))
bench: $(ONLY:%=bench-%)

bench-%: $(VENV)-bench/.ready
	$(VENV)-bench/bin/python benchmarks/run.py $*

# statsforecast needs pandas 2, which would hold vectorbt back to an old release.
bench-arima: $(VENV)-bench-arima/.ready
	$(VENV)-bench-arima/bin/python benchmarks/run.py arima

clean:
	rm -rf $(VENV) $(VENV)-bench $(VENV)-bench-arima build dist *.egg-info

$(VENV)/.base: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable ".[$*]"
	touch $@

$(VENV)-bench/.ready $(VENV)-bench-arima/.ready: $(VENV)-%/.ready: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
