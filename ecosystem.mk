# JAX's libraries under the alias, in an environment that also has JAX to compare with.
.PHONY: ecosystem ecosystem-large ecosystem-suites

ecosystem: .venv-ecosystem/.ready
	.venv-ecosystem/bin/python -m pytest -q tests/ecosystem $(ARGS)

ecosystem-large: .venv-large/.ready
	.venv-large/bin/python -m pytest -q tests/ecosystem/large_libraries.py $(ARGS)

# Equinox's distributions have no tests, so EQUINOX names a checkout of the pinned release.
RUN_SUITE = .venv-ecosystem/bin/python tests/ecosystem/run_suite.py
ecosystem-suites: .venv-ecosystem/.ready
	.venv-ecosystem/bin/python -m pip install -q scikit-learn
	$(RUN_SUITE) optax $(ARGS)
	$(if $(EQUINOX),$(RUN_SUITE) equinox --checkout "$(EQUINOX)" $(ARGS))

.venv-ecosystem/.ready: pyproject.toml tests/ecosystem/requirements.txt
	$(NEWEST_PYTHON) -m venv .venv-ecosystem
	.venv-ecosystem/bin/python -m pip install -q -e '.[checkpoints]' pytest \
		-r tests/ecosystem/requirements.txt
	touch $@

# Some 200 packages, which uv resolves and installs much faster than pip.
.venv-large/.ready: pyproject.toml $(wildcard tests/ecosystem/requirements*.txt)
	$(NEWEST_PYTHON) -m venv .venv-large
	.venv-large/bin/python -m pip install -q uv
	.venv-large/bin/uv pip install -q --python .venv-large -e . pytest \
		-r tests/ecosystem/requirements-large.txt
	touch $@
