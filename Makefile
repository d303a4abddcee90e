# Every target sets up what it needs, in virtual environments inside the checkout.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# JAX's newest release needs Python 3.12 or later.
NEWEST_PYTHON ?= $(shell $(PYTHON) tools/newest_python.py)
# Tests start many processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format api fuzz fuzz-python stress accuracy accuracy-jax extended bench differential install-check clean

demo: $(VENV)/.runtime
	$(BIN)/python examples/char_transformer.py $(if $(TEXT),"$(TEXT)") $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tools/check_types.py

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

api: $(VENV)/.dev
	$(BIN)/python tools/api_reference.py > docs/api.md

PROGRAMS ?= 20000
fuzz: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m support.random_programs --count $(PROGRAMS) $(ARGS)

fuzz-python: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m support.random_python --count $(PROGRAMS) $(ARGS)

MINUTES ?= 60
stress: $(VENV)/.dev
	STRESS_SCALE=100 $(BIN)/python -m pytest -q -s tests/stress tests/export/test_table.py
	PYTHONPATH=tests $(BIN)/python -m stress.growth
	PYTHONPATH=tests $(BIN)/python -m stress.miscompiles --minutes $(MINUTES)
	PYTHONPATH=tests $(BIN)/python -m stress.cliffs --minutes $(MINUTES)

# ARGS picks functions by a pattern, as in ARGS="gamma --points 1000".
accuracy: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m support.accuracy $(ARGS)

accuracy-jax: .venv-jax/.ready
	.venv-jax/bin/python -m pip install -q mpmath
	PYTHONPATH=tests .venv-jax/bin/python -m support.accuracy --frontend jax $(ARGS)

extended: .venv-torch/.ready
	.venv-torch/bin/python -m pytest -q tests/extended $(ARGS)

bench: .venv-newest/.dev .venv-jax/.ready .venv-numba/.ready
	.venv-newest/bin/python benchmarks/run.py --jax .venv-jax/bin/python \
		--numba .venv-numba/bin/python $(if $(TORCH_PYTHON),--torch $(TORCH_PYTHON)) $(ARGS)

differential: .venv-jax/.ready
	.venv-jax/bin/python -m pytest -q -n auto --dist worksteal tests/differential $(ARGS)

install-check: $(VENV)/.dev
	$(BIN)/python tools/check_install.py

clean:
	rm -rf .venv .venv-* .mypy_cache .pytest_cache .ruff_cache

%/.runtime: pyproject.toml
	test -x $*/bin/python || $(if $(filter .venv-newest,$*),$(NEWEST_PYTHON),$(PYTHON)) -m venv $*
	$*/bin/python -m pip install -q -e .
	touch $@

%/.dev: %/.runtime
	$*/bin/python -m pip install -q -e '.[dev]'
	touch $@

.PRECIOUS: %/.runtime %/.dev

# The peer lives apart, on the same jaxlib.
.venv-jax/.ready: .venv-newest/.dev
	$(NEWEST_PYTHON) -m venv .venv-jax
	version=$$(.venv-newest/bin/python -c 'import jaxlib.version as v; print(v.__version__)'); \
	.venv-jax/bin/python -m pip install -q jax==$$version jaxlib==$$version \
		autograd equinox flatbuffers huggingface_hub iree-base-compiler iree-base-runtime \
		safetensors scipy pytest pytest-xdist
	touch $@

# Numba lags behind NumPy's releases, so it must not share JAX's environment.
.venv-numba/.ready:
	$(NEWEST_PYTHON) -m venv .venv-numba
	.venv-numba/bin/python -m pip install -q numba
	touch $@

.venv-torch/.ready: .venv-torch/.dev
	.venv-torch/bin/python -m pip install -q torch==2.13.0 transformers
	touch $@

-include *.mk
