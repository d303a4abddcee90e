"""Each library, unmodified, gives the same numbers on xlafront as on JAX."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
LIBRARIES = sorted(path.stem.removeprefix("with_") for path in HERE.glob("workloads/with_*.py"))


@pytest.mark.parametrize("library", LIBRARIES)
def test_same_numbers_as_jax(library, tmp_path):
    def run(implementation):
        path = tmp_path / f"{implementation}.npz"
        alias = ["-m", "xlafront"] if implementation == "xlafront" else []
        command = [sys.executable, *alias, HERE / "run_workloads.py", library, path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, f"On {implementation}:\n{done.stderr}"
        with np.load(path) as file:
            results = dict(file)
        assert results.pop("implementation") == implementation
        return results

    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(run, ["xlafront", "jax"])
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
