# Every target installs what it needs into .venv. Only Python 3.11 or later and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VENV_3.4 := var/venv-3.4

.DEFAULT_GOAL := help
.PHONY: help install install-dev install-bench demo up down test test-airflow test-airflow-3.4 test-install lint docs bench lock clean

help: ## List the targets
	@grep -hE '^[a-z0-9.-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 18

install: $(VENV)/.installed ## Install Nearkin and Airflow
install-dev: $(VENV)/.installed-dev
install-bench: $(VENV)/.installed-bench

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nearkin needs Python 3.11 or later. Try make PYTHON=python3.12.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.txt --editable .
	@touch $@

$(VENV)/.installed-%: requirements/%.txt $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --no-deps --requirement $<
	@touch $@

demo: install ## Run the DAGs under Airflow and print their results; INPUT=file uses your ratings
	@$(BIN)/python -m sandbox demo

up: install ## Start Airflow on this machine, with two weeks of sample data
	@$(BIN)/python -m sandbox up

down: install ## Stop it
	@$(BIN)/python -m sandbox down

test: install-dev ## Run the tests that need neither Airflow nor Hadoop
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/airflow --ignore tests/hadoop --ignore tests/cluster --ignore tests/install $(PYTEST_ARGS)

test-airflow: install-dev ## Run the tests under a real Airflow, with its scheduler and a browser
	$(BIN)/pytest tests/airflow -n 2 --dist loadgroup $(PYTEST_ARGS)

test-airflow-3.4: ## Run a short part of those under Airflow 3.4, installed in var/
	$(MAKE) VENV=$(VENV_3.4) $(VENV_3.4)/.installed-dev $(VENV_3.4)/.installed-airflow-3.4
	$(VENV_3.4)/bin/pytest $(addprefix tests/airflow/test_,end_to_end.py operators.py requests.py timetable.py) $(PYTEST_ARGS)

test-install: install-dev ## Install the last commit outside the checkout, and use it there
	$(BIN)/pytest tests/install

lint: install-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: install ## Renew docs/options.md from the settings
	$(BIN)/python docs/make_options.py > docs/options.md

bench: install-bench ## Time Nearkin beside its peers; BENCH=NAME picks a suite
	$(BIN)/python -m benchmarks $(BENCH)

lock: ## Pin requirements afresh from pyproject.toml (needs uv)
	requirements/lock.sh

clean: ## Remove what the targets made
	rm -rf $(VENV) var

-include hadoop/hadoop.mk
