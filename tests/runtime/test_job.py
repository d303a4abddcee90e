"""The checks of `job.py`, which share two processes, and what needs a job of its own."""

from runtime import job
from support.jobs import launch


def test_every_check_passes_in_both_processes(tmp_path):
    results = launch([job.__file__, tmp_path], XLAFRONT_NUM_CPU_DEVICES="-1")
    names = [check.__name__ for check in job.CHECKS]
    errors = "\n".join(errors for _, _, errors in results)
    for status, output, _ in results:
        assert [line for line in output.splitlines() if line in names] == names, errors
        assert status == 0, errors


def test_one_process_computes_after_the_other_has_finished():
    program = """
import os, sys, xlafront as xf
xf.distributed.initialize(sys.argv[1], 2, rank := int(sys.argv[3]))
if rank == 1:
    if (child := os.fork()) == 0:
        try:
            xf.devices()
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    print(xf.device_count("cpu"), xf.jit(lambda x: x + 1)(2))
"""
    (first, _, errors), (second, output, more_errors) = launch(["-c", program])
    assert first == second == 0, errors + more_errors
    assert "was forked" in output and output.endswith("4 3\n")


def test_nobody_waits_at_exit_for_a_process_that_raised():
    program = """
import sys, xlafront as xf
xf.distributed.initialize(sys.argv[1], 2, rank := int(sys.argv[3]), heartbeat_timeout_seconds=10)
assert rank == 0
"""
    (first, _, errors), (second, _, _) = launch(["-c", program])
    assert (first, second) == (0, 1), errors  # Had it waited, the runtime would have ended it.
