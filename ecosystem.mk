# JAX's libraries under the alias, in an environment that also has JAX to compare with.
.PHONY: ecosystem ecosystem-suites

ecosystem: .venv-ecosystem/.ready
	.venv-ecosystem/bin/python -m pytest -q tests/ecosystem $(ARGS)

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
