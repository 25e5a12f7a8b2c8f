PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
PEERS := harness/peers/node_modules/.package-lock.json
GENERATOR := harness/peers/.venv/installed

.PHONY: demo test lint bench packages

demo: .venv/runtime
	@$(BIN)/myopolar demo --once

# The test processes fill the cores, so threads inside them would only wait for one another.
# They start hundreds more, each of which would compile our code under PYTHONDONTWRITEBYTECODE.
test: packages .venv/everything $(PEERS) $(GENERATOR)
	$(BIN)/python -m compileall -q app migrations training worker
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile \
		--no-loadscope-reorder -p tests.scheduling

packages:
	@harness/install-packages

$(PEERS): harness/peers/package-lock.json | packages
	rm -rf $(@D)
	cd harness/peers && npm ci

$(GENERATOR): harness/peers/requirements.txt | packages
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ROWS=lone runs one row.
bench: .venv/everything .bench/peers/installed .bench/paper/manifest.json
	$(BIN)/python -m benchmarks.speed.peers $(ROWS)

# The model servers get an environment of their own.
.bench/peers/installed: benchmarks/speed/peers/requirements.txt
	$(PYTHON) -m venv .bench/peers
	.bench/peers/bin/pip install --quiet --requirement $<
	@touch $@

# One epoch gives a network that costs as much to run as a trained one.
.bench/paper/manifest.json: | .venv/everything
	mkdir -p .bench
	$(BIN)/myopolar-train simulate --studies 473 --out .bench/cohort.csv
	$(BIN)/myopolar-train fit .bench/cohort.csv --network chebyshev --epochs 1 --out .bench/paper

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[train,dev]'
	@touch $@ .venv/runtime
