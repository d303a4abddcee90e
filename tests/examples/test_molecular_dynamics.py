import runpy
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).parents[2] / "examples" / "molecular_dynamics.py"


def test_energy_is_conserved_and_the_slope_is_right_within_the_budget(tmp_path):
    example = runpy.run_path(SCRIPT)
    run = example["compile_with_slope"](3, 60, 3_000_000)
    assert run.memory_analysis().temp_size_in_bytes < 6_000_000  # One step's work comes on top.
    (mean, (state, energies)), slope = run(2.0)
    assert np.ptp(energies[:, 0]) > 0.5 and np.ptp(energies.sum(1)) < 5e-3
    np.testing.assert_allclose(slope, (run(2.02)[0][0] - run(1.98)[0][0]) / 0.04, rtol=0.01)
    example["plot"](tmp_path / "plot.png", energies, state.position, [(2.0, mean, slope)])
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
