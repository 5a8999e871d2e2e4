PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin

.PHONY: install demo test test-slow lint bench docs

install: .venv/installed
	@scripts/ensure-java .venv

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev,postgres]'
	touch $@

demo: install
	$(BIN)/recmill demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m 'not slow'

test-slow: install
	$(BIN)/pytest -n 2 --dist loadfile -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Peers need other versions of NumPy and more, so they have an environment of their own.
.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	.venv-peers/bin/pip install -q --no-deps fuxictr==2.3.10 obp==0.4.1
	.venv-peers/bin/pip install -q --no-deps --upgrade --target .venv-peers/recbole recbole==1.2.1
	touch $@

bench: install .venv-peers/installed
	$(BIN)/python -m benchmarks $(ONLY)

docs: install
	$(BIN)/python scripts/config_reference.py > docs/config.md
	$(BIN)/recmill schema > docs/config.schema.json
