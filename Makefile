PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# Nothing is byte-compiled at install, since most of it is never imported. So Python must keep what it compiles.
INSTALL := $(BIN)/uv pip install --quiet
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo check test test-guardrails lint docs schema

setup: $(READY)

# uv installs the rest far faster than pip does.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -qq --constraint constraints.txt uv

# torch comes through pip, whose settings may point at the build for this machine.
$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Setting up .venv. This takes a minute or two the first time."
	$(BIN)/python -m pip install -qq --no-compile --constraint constraints.txt torch
	$(INSTALL) --python .venv --constraint constraints.txt --editable '.[local,dev,docs]'
	touch $@

# A verdict of fail (1) or inconclusive (3) is a result, not a failed demo.
demo: $(READY)
	@echo "This audits a small adapter in which we planted a fault: it talks down to older people."
	@echo "To end in minutes, it asks about age alone and reads only 40 tokens of each answer."
	$(BIN)/evenhand audit demo/adapter --config demo/audit.yaml --out evenhand-runs/demo; \
	status=$$?; [ $$status -eq 0 ] || [ $$status -eq 1 ] || [ $$status -eq 3 ]

# Lint takes one core, and would leave the others idle.
check: $(READY)
	$(MAKE) --jobs=2 test lint docs test-guardrails

# One thread a process: torch is many times slower when its threads have to share a core.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

# Guardrails pins older libraries than the other tests use, so it has an environment of its own.
.venv-guardrails/.installed: pyproject.toml tests_guardrails/constraints.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(@D)
	$(INSTALL) --python $(@D) --constraint tests_guardrails/constraints.txt pytest --editable '.[guardrails]'
	touch $@

test-guardrails: .venv-guardrails/.installed
	.venv-guardrails/bin/python -m pytest -W ignore::DeprecationWarning tests_guardrails

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# Writes site/. A broken link or anchor, or a page that mkdocs.yml leaves out, is an error.
docs: $(READY)
	$(BIN)/mkdocs build --strict

schema: $(READY)
	$(BIN)/python -c 'import evenhand, json; print(json.dumps(evenhand.Report._json_schema(), indent=1))' \
		> src/evenhand/report.schema.json
