# Every target sets up what it needs, in virtual environments inside the checkout.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# JAX's newest release needs Python 3.12 or later.
NEWEST_PYTHON ?= $(shell $(PYTHON) tools/newest_python.py)

.PHONY: demo test lint format fuzz bench differential install-check clean

demo: $(VENV)/.runtime
	$(BIN)/python examples/char_transformer.py $(if $(TEXT),"$(TEXT)") $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

PROGRAMS ?= 20000
fuzz: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m random_programs --count $(PROGRAMS) $(ARGS)

bench: .venv-newest/.dev .venv-jax/.ready
	.venv-newest/bin/python benchmarks/run.py --jax .venv-jax/bin/python \
		$(if $(TORCH_PYTHON),--torch $(TORCH_PYTHON)) $(ARGS)

differential: .venv-jax/.ready
	.venv-jax/bin/python -m pytest -q -n auto tests/differential $(ARGS)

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

.PRECIOUS: %/.runtime

# The peer lives apart, on the same jaxlib.
.venv-jax/.ready: .venv-newest/.dev
	$(NEWEST_PYTHON) -m venv .venv-jax
	version=$$(.venv-newest/bin/python -c 'import jaxlib.version as v; print(v.__version__)'); \
	.venv-jax/bin/python -m pip install -q jax==$$version jaxlib==$$version \
		autograd equinox pytest pytest-xdist
	touch $@

-include *.mk
