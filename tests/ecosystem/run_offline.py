"""`unshare -n run_offline.py count command...`: run a job's processes with only loopback to use.

Each process gets its rank and `count` as its last arguments. The first to fail ends the others.
"""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys

GET_FLAGS, SET_FLAGS, UP = 0x8913, 0x8914, 1  # Linux's SIOCGIFFLAGS, SIOCSIFFLAGS and IFF_UP.
REQUEST = struct.Struct("16sH22x")  # An interface's name and flags.
TIME_LIMIT_SECONDS = 600

count, *command = sys.argv[1:]
with socket.socket() as control:
    _, flags = REQUEST.unpack(fcntl.ioctl(control, GET_FLAGS, REQUEST.pack(b"lo", 0)))
    if flags & UP:
        sys.exit("Loopback is up, so this is no new network namespace. Run under `unshare -n`.")
    fcntl.ioctl(control, SET_FLAGS, REQUEST.pack(b"lo", flags | UP))

signal.signal(signal.SIGALRM, lambda *_: sys.exit("The job ran out of time."))
signal.alarm(TIME_LIMIT_SECONDS)
workers = [subprocess.Popen([*command, str(rank), count]) for rank in range(int(count))]
running = {worker.pid for worker in workers}
try:
    while running:
        pid, status = os.wait()
        running.remove(pid)
        if status:
            sys.exit(f"A process ended with {os.waitstatus_to_exitcode(status)}.")
finally:
    for pid in running:
        os.kill(pid, signal.SIGKILL)
