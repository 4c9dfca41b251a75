PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV := .venv/.dev
LINK := build/typing/condlab
STUDIES ?= studies/published
PHOTOS ?= cifar10
PUBLISHED := reports/published

.PHONY: study test lint verify photos bench published published-sweeps published-claims published-photos

study: $(INSTALLED)
	$(BIN)/condlab sweep quick

test: $(DEV)
	$(BIN)/pytest -n 2 --dist loadgroup

# The slow tests: long trainings, kills, outages and installs. Each prints what it measured.
verify: $(DEV)
	$(BIN)/pytest -m slow -n 2 -x -rP --show-capture=stdout

# The pretrained judge on CIFAR-10, which has to lie in CONDLAB_DATA. It downloads DINOv2.
photos: $(DEV)
	$(BIN)/pytest -m pretrained -s

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml \
		-p condlab.core -p condlab.analysis -p condlab.reports -p condlab.ablations

bench: $(DEV)
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/gpu.py

# About seven hours on two cores. Run it again and it trains only what is missing.
published: published-sweeps published-claims published-photos

published-sweeps: $(INSTALLED)
	$(BIN)/condlab sweep sweep.yaml --out $(STUDIES)/cvae
	$(BIN)/condlab report $(STUDIES)/cvae --max-mb 3 --shared
	$(call publish,cvae,report.md report.html effects.csv)
	test -d $(STUDIES)/families || cp -R $(STUDIES)/cvae $(STUDIES)/families
	$(BIN)/condlab sweep cgan priors examples/flow.yaml --out $(STUDIES)/families
	$(BIN)/condlab report $(STUDIES)/families --shared
	$(call publish,families,report.md effects.csv)
	$(BIN)/condlab sweep ablation --settle 20 --out $(STUDIES)/ablation
	$(BIN)/condlab report $(STUDIES)/ablation --shared
	$(call publish,ablation,report.md effects.csv tables/all.tex)

published-claims: $(INSTALLED)
	$(BIN)/condlab claims --out $(STUDIES)/claims
	$(call publish,claims,claims.md claims.json)

published-photos: $(INSTALLED)
	$(BIN)/condlab sweep photos --set dataset=$(PHOTOS) --out $(STUDIES)/photos
	$(BIN)/condlab report $(STUDIES)/photos --shared
	$(call publish,photos,report.md effects.csv)

# Copies these files of a study, its table of results and its PNG figures.
define publish
rm -rf $(PUBLISHED)/$(1) && mkdir -p $(PUBLISHED)/$(1)/figures
cp $(addprefix $(STUDIES)/$(1)/,$(2) results.csv) $(PUBLISHED)/$(1)
cp $(STUDIES)/$(1)/figures/*.png $(PUBLISHED)/$(1)/figures
endef

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "condlab needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# mypy and pyright find the four folders under their installed name through this link.
$(LINK):
	mkdir -p $(@D) && ln -sfn ../.. $@

$(DEV): $(INSTALLED) | $(LINK)
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
