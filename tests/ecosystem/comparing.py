"""Running one module of workloads on xlafront and on JAX, each in a process of its own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ALIAS = {"xlafront": ["-m", "xlafront"], "jax": []}
UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]


def libraries_in(folder):
    return sorted(path.stem.removeprefix("with_") for path in HERE.glob(f"{folder}/with_*.py"))


def assert_same_numbers(module, folder, launcher=()):
    def run(implementation):
        path = folder / f"{implementation}.npz"
        python = [*launcher, sys.executable, *ALIAS[implementation]]
        command = [*python, HERE / "run_workloads.py", module, path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, f"On {implementation}:\n{done.stderr}"
        with np.load(path) as file:
            results = dict(file)
        assert results.pop("implementation") == implementation
        return results

    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(run, ALIAS)
    assert ours.keys() == theirs.keys() and theirs
    for name, expected in theirs.items():
        if expected.dtype.kind in "fc":
            assert np.isfinite(expected).all(), name
            tolerance = 1e-4 if expected.dtype in (np.float32, np.complex64) else 1e-7
            np.testing.assert_allclose(
                ours[name], expected, tolerance, tolerance / 10, err_msg=name, strict=True
            )
        else:
            np.testing.assert_array_equal(ours[name], expected, err_msg=name, strict=True)
