PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/demo
	$(BIN)/qidf demo

test: .venv/dev .venv/browser tests/clients/node_modules
	$(BIN)/pytest $(TESTS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One test opens the report in a browser.
.venv/browser: | .venv/dev
	command -v chromium || command -v chromium-browser || command -v google-chrome \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium >/dev/null; } \
	  || $(BIN)/playwright install chromium
	touch $@

# One test runs the engines' JavaScript clients, which need Node.js 18 or later.
tests/clients/node_modules: tests/clients/package.json
	cd tests/clients && npm install --ignore-scripts --no-audit --no-fund --no-package-lock --loglevel=error
	touch $@

# The name of each target is the extra that it installs.
.venv/demo .venv/dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
