PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

test: $(INSTALLED)
	$(BIN)/python -m pytest -q

# mypy cannot follow the package-dir mapping, so it reads a copy laid out as the wheel is.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -rf $$tree' EXIT && cp -r api $$tree/dslc && cp -r compiler dsl runtime $$tree/dslc \
		&& MYPYPATH=$$tree $(BIN)/mypy -p dslc

bench: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt -e '.[peers]'
	$(BIN)/python -m benchmarks.speed

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
