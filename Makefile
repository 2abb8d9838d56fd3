PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/has-base
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n logical --maxprocesses 4 --dist worksteal

# mypy cannot follow the package-dir mapping, so it reads a copy laid out as the wheel is.
lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -rf $$tree' EXIT && cp -r api $$tree/dslc && cp -r compiler dsl runtime $$tree/dslc \
		&& MYPYPATH=$$tree $(BIN)/mypy -p dslc

docs: .venv/has-dev
	$(BIN)/mkdocs build

bench: .venv/has-peers
	$(BIN)/python -m benchmarks.speed

.venv/has-base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/has-%: .venv/has-base
	$(BIN)/pip install -q -c constraints.txt -e '.[$*]'
	touch $@
