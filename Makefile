PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin

.PHONY: install demo test lint bench docs/settings.md docs/features.md

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/afterbell demo

# Two workers fill two cores, so a library's idle threads should sleep and not spin.
test: install
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.pipeline $(BENCH)

docs/settings.md: install
	$(BIN)/python -c "from flows.config.template import settings_page; print(settings_page(), end='')" > $@

docs/features.md: install
	$(BIN)/python -c "from tasks.features.page import features_page; print(features_page(), end='')" > $@
