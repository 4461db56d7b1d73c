PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test check

demo: $(INSTALLED)
	$(BIN)/podium demo

test: $(INSTALLED)
	$(BIN)/pytest

# mypy and import-linter find packages by folder name, so they see the checkout through a link.
check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	view=$$(mktemp -d) && trap 'rm -r "$$view"' EXIT && \
	ln -s "$(CURDIR)" "$$view/podium" && cd "$$view" && \
	podium/$(BIN)/mypy --config-file podium/pyproject.toml --cache-dir podium/.mypy_cache \
		-p podium.search -p podium.cluster -p podium.trainables -p podium.spaces && \
	podium/$(BIN)/lint-imports --config podium/pyproject.toml --no-cache

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@
