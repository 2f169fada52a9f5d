PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin

.PHONY: install demo test soak lint bench bench-commands

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "barstep needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $@

# Edits to the demo's experiment file are kept: a second demo gets a folder of its own.
demo: install
	$(BIN)/barstep demo $$(test -e barstep-demo && echo --out barstep-demo/$$(date +%Y%m%d-%H%M%S))

test: install
	$(BIN)/pytest

soak: install
	$(BIN)/pytest tests/brokers/paper/test_soak.py --long -s

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

bench: install
	$(BIN)/python benchmarks/peers/compare.py

bench-commands: install
	$(BIN)/python benchmarks/commands.py
