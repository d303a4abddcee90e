"""The tests that need `requirements-large.txt`, which `make ecosystem-large` runs.

Several of those libraries bring clients for cloud storage, so none of them gets a network.
"""

import subprocess
import sys

import numpy as np
import pytest
from ecosystem.comparing import HERE, UNSHARE, assert_same_numbers, libraries_in


@pytest.mark.parametrize("library", libraries_in("workloads/large"))
def test_same_numbers_as_jax(library, tmp_path):
    assert_same_numbers(f"workloads.large.with_{library}", tmp_path, UNSHARE)


def run_example(name, *arguments):
    command = [*UNSHARE, sys.executable, HERE.parents[1] / "examples" / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_crystal_of_jax_md_conserves_energy_and_shares_it_out():
    table = run_example("jax_md_melting.py", "--cells=4", "--steps=300", "--temperature=0.2")
    steps, temperatures, energies, _ = np.loadtxt(table.splitlines(), skiprows=1, unpack=True)
    assert steps.tolist() == [0, 100, 200, 300]
    np.testing.assert_allclose(energies, energies[0], rtol=1e-3)
    # A cold crystal is nearly harmonic, so half of the kinetic energy becomes potential energy.
    np.testing.assert_allclose(temperatures[1:], temperatures[0] / 2, rtol=0.15)


def test_keras_learns_to_read_digits(tmp_path):
    printed = run_example("keras_digits.py", tmp_path / "digits.keras", "--epochs=6")
    assert float(printed.split()[-1]) > 0.9
