"""`examples/train_llama.py` in two processes, with orbax and so in a network of its own."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
SCRIPT = HERE.parents[1] / "examples" / "train_llama.py"
UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]


def start(*options):
    command = [*UNSHARE, sys.executable, HERE / "run_offline.py", "2", sys.executable, SCRIPT]
    return subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def run(*options):
    with start(*options) as job:
        output = job.stdout.read()
    assert job.returncode == 0, output
    assert output.endswith("traces: 1, compilations: 1\n"), output
    return output


def run_until_killed(step, *options):
    output = ""
    with start(*options) as job:
        try:
            while f"step {step}:" not in output and (line := job.stdout.readline()):
                output += line
        finally:
            os.killpg(job.pid, signal.SIGKILL)
        output += job.stdout.read()
    assert job.returncode == -signal.SIGKILL and f"step {step}:" in output, output
    return output


def losses(output):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+): loss (.+)\n", output)}


def test_a_killed_job_resumes_on_another_mesh_with_the_losses_of_an_unbroken_one(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("This system gives no network namespace, and orbax must not run without one.")
    saving = ["--checkpoints", tmp_path / "run", "--save-every=5"]
    # Step 11 comes once the save of step 5 is complete, and that of step 10 has begun.
    before = losses(run_until_killed(11, "--mesh", "2", "2", "--steps=100000", *saving))
    last = max(before) + 10
    output = run("--mesh", "1", "4", f"--steps={last}", *saving)
    after, expected = losses(output), losses(run("--mesh", "2", "2", f"--steps={last}"))

    saved = int(re.search(r"starting after step (\d+)", output)[1])
    assert 5 <= saved <= max(before) and list(after) == list(range(saved + 1, last + 1))
    assert before == {step: expected[step] for step in before}
    # Another mesh sums in another order.
    np.testing.assert_allclose(list(after.values()), [expected[step] for step in after], rtol=1e-4)
    assert expected[last] < expected[1] / 2
