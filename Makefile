PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
INSTALLED := .venv/.installed
# The allocator's settings that the workflow gives its jobs.
ALLOCATOR := MALLOC_MMAP_THRESHOLD_=1073741824 MALLOC_TRIM_THRESHOLD_=1073741824 \
	GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.hugetlb=1
# Else every job compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run smoke test pytest test-full test-vllm test-slurm test-server test-browser test-trl bench gpu-check lint format

run: $(INSTALLED)
	$(BIN)/unbraid unlock
	$(BIN)/snakemake --cores $(CORES)

smoke: $(INSTALLED)
	$(BIN)/unbraid unlock
	$(BIN)/snakemake --cores $(CORES) --configfile experiments/smoke.yaml

# Side by side, since mypy would leave a core idle.
test: $(INSTALLED)
	$(MAKE) --jobs 2 lint pytest

test-full: $(INSTALLED)
	$(MAKE) --jobs 2 lint pytest SELECTED=

SELECTED = not full
pytest: $(INSTALLED)
	$(ALLOCATOR) $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m '$(SELECTED)'

test-vllm: $(INSTALLED)
	$(BIN)/pytest tests/vllm

test-server: $(INSTALLED)
	$(BIN)/pytest tests/server

test-slurm: $(INSTALLED)
	$(BIN)/pytest tests/slurm

# It drives the system's Chromium and Firefox, and downloads no browser.
test-browser: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable '.[browser]'
	npm install --silent --no-save --prefix .venv axe-core@4 prettier@3
	.venv/node_modules/.bin/prettier --print-width 100 --check 'src/**/*.js'
	$(BIN)/pytest --numprocesses 2 --dist loadgroup tests/browser

test-trl: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable '.[trl]'
	$(BIN)/pytest tests/grpo

bench: $(INSTALLED)
	$(ALLOCATOR) $(BIN)/python benchmarks/run.py $(BENCH)

# With the Python at hand: a GPU host has its own torch, and may have no network.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt Snakefile workflow

$(INSTALLED): pyproject.toml envs/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "unbraid needs Python 3.11 or later: make PYTHON=python3.11"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint envs/constraints.txt --editable '.[dev]'
	@# pip compiles on one core. This fails on the few files that are not meant for this Python.
	$(BIN)/python -W ignore -m compileall -qq -j0 -x '/tests/' .venv/lib src || true
	touch $@
