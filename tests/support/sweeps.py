"""Sweeps over options, of which `make test` runs a fixed sample and `make stress` all."""

import itertools
import os
import random

import pytest


def sweep(count, **options):
    """Parametrize a test over `count` of the combinations of the options, or over all."""
    cases = list(itertools.product(*options.values()))
    if "STRESS_SCALE" not in os.environ:
        cases = random.Random(0).sample(cases, min(count, len(cases)))
    return pytest.mark.parametrize(list(options), cases, ids=repr)
