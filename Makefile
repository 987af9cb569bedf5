PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test quick lint docs wheel surface fixtures

install: .venv/installed-test

demo: .venv/installed-base
	$(BIN)/oodguard demo

# One thread each: with more, the two test processes spend their time spinning on each other's cores.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

test: .venv/installed-test
	$(PYTEST) --dist loadgroup

# A sample of every test file, drawn anew at each commit. A test that it lists as slow wants the mark.
quick: .venv/installed-test
	TEST_POSTGRES_URL= $(PYTEST) --dist loadfile -m "not slow" -rfE --durations 10 --durations-min 5 \
		--sample $(or $(SEED),$(shell git rev-parse --short HEAD),0)

lint: .venv/installed-test .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-base
	$(BIN)/python docs/generate.py

# Builds a wheel and installs it elsewhere, with the oldest dependencies that it allows. There it
# scores, serves, runs its demo and opens the pages in Chromium.
wheel: .venv/installed-test
	rm -rf dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python -m tests.installed dist/*.whl --lowest

surface fixtures: .venv/installed-test
	$(BIN)/python -m tests.promises.keep $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "oodguard needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-base: pyproject.toml | $(BIN)/pip
	@echo Installing into .venv, which takes a minute or two.
	$(BIN)/pip install --quiet -e .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	@echo Installing the $* extra into .venv, which takes a minute or two.
	$(BIN)/pip install --quiet -e ".[$*]"
	@touch $@ .venv/installed-base
