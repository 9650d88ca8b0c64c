PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/demo
	$(BIN)/qidf demo

test: .venv/dev
	$(BIN)/pytest $(TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The name of each target is the extra that it installs.
.venv/demo .venv/dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
