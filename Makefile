PYTHON ?= python3
VENV ?= .venv
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
REQUIRE_PYTHON := -c 'import sys; sys.version_info >= (3, 11) or sys.exit("exprmap needs Python 3.11 or later, but %s is %d.%d. %s" % (sys.executable, sys.version_info[0], sys.version_info[1], sys.argv[1]))'
BENCHMARKS ?= jobs large tsne som minigroups read functions startup r_bridge

.PHONY: environment demo setup test lint test-python test-newest test-r docs bench clean

demo: $(VENV)/.installed
	$(BIN)/exprmap demo -o exprmap-demo --force

setup: $(VENV)/.installed-dev

test: lint test-python test-r

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-python: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

# .ci/run makes this environment.
test-newest:
	$(MAKE) test-python VENV=.venv-newest

test-r: $(VENV)/.installed-dev
	.ci/test-r $(abspath $(BIN))/python

docs: $(VENV)/.installed-dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

# The peers live in an environment of their own. R's come from .ci/setup-r.
bench: .venv-bench/.installed
	for name in $(BENCHMARKS); do .venv-bench/$(SCRIPTS)/python benchmarks/$$name.py || exit; done

.venv-bench/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/$(SCRIPTS)/python -m pip install --quiet --editable . -r benchmarks/requirements.txt
	touch $@

clean:
	rm -rf docs/_build docs/generated exprmap-demo

environment:
	@test -d $(BIN) || { $(PYTHON) $(REQUIRE_PYTHON) "Run: make PYTHON=python3.13" && $(PYTHON) -m venv $(VENV); }
	@$(BIN)/python $(REQUIRE_PYTHON) "Delete $(VENV), and run: make PYTHON=python3.13"

$(VENV)/.installed: pyproject.toml | environment
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | environment
	$(BIN)/python -m pip install --quiet --editable ".[test,docs,dask]"
	touch $@ $(VENV)/.installed
