"""Jobs of real processes on 127.0.0.1."""

import contextlib
import os
import socket
import subprocess
import sys


def launch(program, size=2, ranks=(0, 1), **variables):
    """Each process's exit status, output and errors. By default, each has two devices."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"XLAFRONT_NUM_CPU_DEVICES": "2", "XLAFRONT_PLATFORMS": "cpu"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        workers = []
        for rank in ranks:
            command = [sys.executable, *program, address, str(size), str(rank)]
            workers.append(stack.enter_context(subprocess.Popen(command, env=env, **pipes)))
            stack.callback(workers[-1].kill)
        streams = [worker.communicate(timeout=120) for worker in workers]
        return [(worker.returncode, *pair) for worker, pair in zip(workers, streams)]
