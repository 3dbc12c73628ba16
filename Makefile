# Every target builds the environment that it needs. For a GPU or TPU: make benchmark EXTRAS=cuda
PYTHON ?= python$(shell cat .python-version)
EXTRAS ?=
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --no-compile
# pip compiles nothing, so Python must keep the bytecode of what it imports: starts are 3 times faster.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: benchmark results test test-slow lint docs speed speed-methods gpu-launches

benchmark: .venv/installed-$(EXTRAS)
	$(BIN)/explorax benchmark quick --out runs/quick --against results/quick

# Publishes a suite: make results SUITE=full SEEDS=32. Seeds that are published are not run again.
results: .venv/installed-$(EXTRAS)
	test -n "$(SUITE)"
	test -d runs/published/$(SUITE) || ! test -d results/$(SUITE) || \
		{ mkdir -p runs/published && cp -r results/$(SUITE) runs/published/; }
	$(BIN)/explorax benchmark $(SUITE) --out runs/published/$(SUITE) $(addprefix --seeds ,$(SEEDS))
	rm -rf runs/packed
	$(BIN)/explorax pack runs/published/$(SUITE) --out runs/packed
	rm -rf results/$(SUITE) && mv runs/packed results/$(SUITE)

test: .venv/installed-test .venv/cuda-compiler/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-slow: .venv/installed-test .venv/cuda-compiler/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m slow

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-$(EXTRAS)
	$(BIN)/python docs/reference.py

speed: .venv/installed-$(EXTRAS) .venv/installed-peers .venv-rlberry/installed .venv-rlexplore/installed
	$(BIN)/python benchmarks/speed/compare.py $(CASES) \
		--rlberry .venv-rlberry/bin/python --rlexplore .venv-rlexplore/bin/python
	$(if $(CASES),,$(BIN)/python benchmarks/speed/scaling.py)
	$(if $(CASES),,$(BIN)/python benchmarks/speed/atari.py)

speed-methods: .venv/installed-$(EXTRAS)
	$(BIN)/python benchmarks/speed/methods.py

# Compiles for an H100, and needs no GPU: make -s gpu-launches AGENT=dqn TASK=deep_sea SEEDS=1024
gpu-launches: .venv/installed-$(EXTRAS) .venv/cuda-compiler/installed
	$(BIN)/python benchmarks/speed/gpu_launches.py $(AGENT) $(addprefix --task ,$(TASK)) \
		$(addprefix --seeds ,$(SEEDS)) $(addprefix --set ,$(SET))

# XLA's GPU compiler and ptxas. They stay out of site-packages, where JAX would look for a GPU.
JAX_VERSION := $(shell sed -n 's/^jax==//p' constraints.txt)
.venv/cuda-compiler/installed: constraints.txt | $(BIN)/pip
	rm -rf $(@D) && mkdir -p $(@D)
	test "$$(uname)" != Linux || $(BIN)/python $(PIP) --no-deps --target $(@D) \
		jax-cuda13-plugin==$(JAX_VERSION) jax-cuda13-pjrt==$(JAX_VERSION) 'nvidia-cuda-nvcc==13.*'
	touch $@

$(BIN)/pip: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed-$(EXTRAS) .venv/installed-test .venv/installed-lint .venv/installed-peers: \
		pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python $(PIP) -c constraints.txt -e ".$(addprefix [,$(addsuffix ],$(@:.venv/installed-%=%)))"
	touch $@

# rlberry pins an old gymnasium and Python, and its full requirements include a ROM downloader.
.venv-rlberry/installed: benchmarks/speed/rlberry-requirements.txt .python-version
	$(PYTHON) -m venv --clear .venv-rlberry
	.venv-rlberry/bin/python $(PIP) -r $<
	.venv-rlberry/bin/python $(PIP) --no-deps --ignore-requires-python rlberry==0.7.3 rlberry-scool==0.7.3
	touch $@

.venv-rlexplore/installed: .python-version
	$(PYTHON) -m venv --clear .venv-rlexplore
	.venv-rlexplore/bin/python $(PIP) torch==2.16.0 gymnasium==0.29.1 numpy nvidia-ml-py termcolor
	.venv-rlexplore/bin/python $(PIP) --no-deps rllte-core==1.0.1
	touch $@
