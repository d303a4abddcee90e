import subprocess
import sys
from pathlib import Path

import numpy as np

import xlafront as xf

SCRIPT = Path(__file__).parents[2] / "examples" / "equinox_training.py"


def train(path, steps):
    command = [sys.executable, SCRIPT, path, f"--steps={steps}"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert float(train(whole, 200).split()[-1]) < 0.1 < float(train(parts, 10).split()[-1])
    assert train(parts, 200).startswith("resuming from step 10\n")
    expected, resumed = xf.load(whole), xf.load(parts)
    assert expected.pop("key") == resumed.pop("key")
    assert "model.layers.0.weight" in expected and expected.keys() == resumed.keys()
    for name, leaf in expected.items():
        np.testing.assert_array_equal(resumed[name], leaf, err_msg=name)
