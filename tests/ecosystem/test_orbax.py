"""Orbax, unmodified, in one process and in two; and its checkpoints between xlafront and JAX.

Orbax brings clients for cloud storage, so it only ever runs in a network namespace of its own.
"""

import os
import shutil
import subprocess
import sys

import pytest
from ecosystem.comparing import ALIAS, HERE, UNSHARE


def run_job(folder, implementation, count, *, saves=False, restores=()):
    """What a job saves is named by its implementation and its number of processes."""
    names = [f"{implementation}{count}" if saves else "", ",".join(restores)]
    job = [sys.executable, *ALIAS[implementation], HERE / "orbax_job.py", folder, *names]
    command = [*UNSHARE, sys.executable, HERE / "run_offline.py", str(count), *job]
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    for name in restores:
        assert done.stdout.count(f"restored {name} on {implementation}") == count, done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("This system gives no network namespace, and orbax must not run without one.")
    return tmp_path_factory.mktemp("orbax")


@pytest.fixture(scope="module")
def saved_by_two(folder):
    run_job(folder, "xlafront", 2, saves=True)
    return "xlafront2"


@pytest.fixture(scope="module")
def saved_by_jax(folder):
    run_job(folder, "jax", 2, saves=True)
    return "jax2"


def test_two_processes_restore_what_two_saved_here_and_on_jax(folder, saved_by_two, saved_by_jax):
    run_job(folder, "xlafront", 2, restores=[saved_by_two, saved_by_jax])


def test_one_process_restores_what_one_or_two_saved_here_and_so_does_jax(folder, saved_by_two):
    run_job(folder, "xlafront", 1, saves=True, restores=["xlafront1", saved_by_two])
    run_job(folder, "jax", 1, restores=["xlafront1", saved_by_two])
