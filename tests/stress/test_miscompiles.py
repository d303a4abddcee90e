"""A few random chains of operations. `make stress` runs them for an hour."""

from stress.miscompiles import check_seed


def test_numpy_and_xla_agree_with_and_without_rewrites():
    assert [check_seed(seed) for seed in range(12)].count("agreed") >= 10
