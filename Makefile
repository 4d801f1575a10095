PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
ANY_PYTHON := $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))
# Each process starts on its own stretch of the tests, so that a folder's shared studies are seldom built twice.
IN_PARALLEL := -n auto --maxprocesses 4 --dist worksteal

.PHONY: setup demo test test-browser test-cluster test-docs test-gpu test-install test-lowest lint docs reference bench bench-gpu lock constants starter

setup: .venv/ready

# torch is installed by version alone: pip picks its build, and any CUDA libraries, for this machine.
.venv/ready: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --require-hashes -r requirements.lock
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(BIN)/dota-draft ablate demo

# Tests start many interpreters, and without bytecode each would compile the package again.
test: export PYTHONDONTWRITEBYTECODE =
test: setup
	$(BIN)/pytest $(IN_PARALLEL)

# Needs chromium, chromedriver, Firefox and geckodriver on PATH, and the font Liberation Sans. Each browser gets a
# process of its own.
test-browser: setup
	$(BIN)/pytest -m browser -n 2 --dist loadgroup tests/advisor/browser tests/studies/test_ui.py

test-docs: export PYTHONDONTWRITEBYTECODE =
test-docs: setup
	$(BIN)/pytest -m docs $(IN_PARALLEL)

# Linux only. The tests get a network namespace with nothing but loopback, so no server can be reached from outside,
# and host names of their own.
test-cluster: setup
	unshare --map-root-user --net --mount sh -c \
		'ip link set lo up && mount --bind tests/cluster/hosts /etc/hosts && $(BIN)/pytest -m cluster tests/cluster'

# Needs only pytest, torch, Lightning, NumPy and safetensors. `make test` runs on the CPU, whatever the machine has.
test-gpu:
	$(ANY_PYTHON) -m pytest --noconftest -m gpu tests/training/test_gpu.py

test-install: setup
	$(BIN)/pytest -m install tests/install

# The tests on the oldest version that pyproject.toml allows of each dependency. It downloads a few gigabytes.
test-lowest: setup
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python 3.11 build/lowest
	$(BIN)/uv pip compile --quiet pyproject.toml --extra lightgbm --resolution lowest-direct --python build/lowest \
		-o build/lowest.txt
	$(BIN)/uv pip install --quiet --python build/lowest --constraints build/lowest.txt --editable ".[dev,lightgbm]"
	build/lowest/bin/pytest $(IN_PARALLEL)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning fails the build, and Sphinx warns of every broken link, anchor and image.
docs: setup
	$(BIN)/python -m scripts.reference --check
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --write-all --conf-dir docs . build/site
	@echo "Open build/site/docs/index.html"

reference: setup
	$(BIN)/python -m scripts.reference

bench: setup
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/speed.py

# Needs only torch, Lightning, NumPy and safetensors, so it runs on a bare PyTorch image with no `make setup`.
bench-gpu:
	PYTHONPATH=. $(ANY_PYTHON) benchmarks/gpu.py

lock: setup
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 --generate-hashes \
		--excludes scripts/unlocked.txt --no-header --no-annotate -o requirements.lock

constants: setup
	$(BIN)/python scripts/refresh_constants.py

# make starter PUBLIC=public-2026.csv.gz UCI=uci-2016.zip
starter: setup
	$(BIN)/python scripts/build_starter.py "$(PUBLIC)" "$(UCI)"
