# Each target sets up what it needs in $(VENV). Only Python 3.10 or later and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test test-oldest test-newest docs docs-quick benchmarks

demo: $(VENV)/has-demo
	$(BIN)/python examples/plot_demo.py

test: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

# Give it the oldest Python too: make test-oldest PYTHON=python3.10 VENV=.venv-oldest
test-oldest: $(VENV)/has-package
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --resolution lowest-direct --upgrade \
		-e ".[plot,arviz,pandas]" --group test
	$(BIN)/pytest -q -n auto

# And the newest: make test-newest PYTHON=python3.13 VENV=.venv-newest
test-newest: $(VENV)/has-package
	$(INSTALL) --upgrade --upgrade-strategy eager -e ".[plot,arviz,pandas]" --group test
	$(BIN)/pytest -q -n auto

docs: $(VENV)/has-docs
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

# The gallery takes minutes, so this builds the rest alone.
docs-quick: $(VENV)/has-docs
	$(BIN)/sphinx-build -W --keep-going -q -D plot_gallery=0 docs docs/_build/html

benchmarks: $(VENV)/has-benchmarks
	for study in regression ablation classification; do \
		$(BIN)/python benchmarks/accuracy.py $$study || exit; done
	for script in errors harm_regression harm_classification hard_regression \
		hard_classification dirty_posterior textbook intervals flexible families likelihoods \
		structure curves tightness deployed validity validity_of_models fit_times speed scale; do \
		$(BIN)/python benchmarks/$$script.py || exit; done

$(VENV)/has-package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-package
	$(INSTALL) -e ".[plot,arviz,pandas]" --group $*
	touch $@
