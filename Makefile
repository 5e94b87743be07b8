PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-full lint docs bench

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("expected Python 3.15 or \
	later, found %d.%d; name one, as in make PYTHON=python3.15" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/t81-run examples/mx_matmul.mlir --random 0 --check

test-full: SELECTION := -m ""
test test-full: install
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile $(SELECTION)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

docs: install
	$(BIN)/python docs/generate_reference.py
	$(BIN)/python docs/draw_timeline.py

bench: install
	$(BIN)/python benchmarks/run.py
