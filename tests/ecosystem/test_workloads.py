"""Each library, unmodified, gives the same numbers on xlafront as on JAX."""

import pytest
from ecosystem.comparing import assert_same_numbers, libraries_in


@pytest.mark.parametrize("library", libraries_in("workloads"))
def test_same_numbers_as_jax(library, tmp_path):
    assert_same_numbers(f"workloads.with_{library}", tmp_path)
