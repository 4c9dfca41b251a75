PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: study test lint verify bench

study: $(READY)
	$(BIN)/condlab sweep quick

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup

# The slow checks: known answers (two of them need MNIST), random kills, and growth with size.
verify: $(READY)
	$(BIN)/pytest -m slow -s

# mypy finds the four folders under their installed name through this link.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing && ln -sfn ../.. build/typing/condlab
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		-p condlab.core -p condlab.analysis -p condlab.reports -p condlab.ablations

bench: $(READY)
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python benchmarks/speed.py

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "condlab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
