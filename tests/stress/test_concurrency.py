"""Threads, processes, signals and exit."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.checks import run_script

import xlafront as xf


def test_threads_keep_their_own_order_and_settings(scale):
    start, logs = threading.Barrier(8), [[] for _ in range(8)]

    def count(c, thread):
        def step(c, _):
            xf.debug.callback(lambda c, t: logs[t].append(c.item()), c, thread)
            return c + 1, None

        return xf.lax.scan(step, c, length=20)[0]

    shared = xf.jit(xf.value_and_grad(count))

    def work(thread):
        start.wait()
        with xf.enable_x64(thread % 2 == 1):
            for i in range(3 * scale):
                own = xf.jit(lambda c: count(c, thread) * (thread + i))
                assert own(40.0 * i) == (40 * i + 20) * (thread + i)
                value, slope = shared(40.0 * i + 20, thread)
                assert (value, slope) == (40 * i + 40, 1)
                assert value.dtype == ("float32", "float64")[thread % 2]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert logs == [list(range(120 * scale))] * 8


def test_callbacks_may_call_the_library():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np, xlafront as xf, xlafront.numpy as xnp

        xf.config.update("num_cpu_devices", 4)
        big = np.ones((300, 300), np.float32)

        def nest(f):
            return xf.jit(lambda x: xf.pure_callback(lambda x: f(x @ big / 300), x, x))

        inner = nest(nest(lambda x: xnp.asarray(x) @ big))
        with ThreadPoolExecutor(8) as pool:
            print({float(y[0, 0]) for y in pool.map(inner, [big] * 16)})
        mesh = xf.make_mesh((4,), ("i",))
        on_shards = xf.shard_map(inner, mesh=mesh, in_specs=xf.P("i"), out_specs=xf.P("i"))
        print(xf.jit(on_shards)(np.tile(big, (4, 1))).mean())
    """
    assert run_script(script, timeout=60) == "{300.0}\n300.0\n"


def start_script(body, **options):
    command = [sys.executable, "-c", textwrap.dedent(body)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_processes_share_the_disk_cache_with_one_killed_while_writing(tmp_path):
    env = os.environ | {"XLAFRONT_CACHE_DIR": str(tmp_path / "cache")}
    work = "import xlafront as xf; print([int(xf.jit(lambda x: x * i)(2)) for i in range(8)])"
    die = """
import builtins, io, os
from xlafront._src.backend import disk_cache
class Doomed(io.FileIO):
    def write(self, data):
        super().write(data[: len(data) // 2])
        os.kill(os.getpid(), 9)
disk_cache.open = lambda path, mode="r", **how: (Doomed if "x" in mode else open)(path, mode, **how)
"""
    assert subprocess.run([sys.executable, "-c", die + work], env=env).returncode == -9
    for process in [start_script(work, env=env) for _ in range(3)]:
        assert process.communicate(timeout=60)[0] == f"{list(range(0, 16, 2))}\n"
    no_compiler = "from xlafront._src.base import xla; xla.parse_module = None; "
    assert run_script(no_compiler + work, env=env) == f"{list(range(0, 16, 2))}\n"


def test_ctrl_c_stops_a_printing_loop():
    script = """
        import signal
        import xlafront as xf

        signal.signal(signal.SIGINT, signal.default_int_handler)
        def step(x):
            xf.debug.print("step")
            return xf.numpy.tanh(x @ x)

        for size in 2, 200:  # XLA runs a small program on the calling thread.
            try:
                xf.lax.while_loop(lambda x: x[0, 0] < 2, step, xf.numpy.ones((size, size)))
            except KeyboardInterrupt:
                print("stopped", xf.jit(lambda x: x + 1)(size), flush=True)
    """
    with start_script(script, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        for size in 2, 200:
            assert process.stdout.readline() == "step\n"
            process.send_signal(signal.SIGINT)
            assert any(line.endswith(f"stopped {size + 1}\n") for line in process.stdout)
        assert process.stdout.read() == ""
        watchdog.cancel()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("handler", "expected"),
    [("signal.default_int_handler", "stopped 0 True"), ("lambda *_: None", "finished 300 True")],
)
def test_ctrl_c_reaches_a_loop_on_a_worker_thread(handler, expected):
    script = f"""
        import signal, socket, threading, time
        import xlafront as xf

        signal.signal(signal.SIGINT, {handler})
        event_loop, wakeup = socket.socketpair()
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno())
        w, seen, sent = xf.numpy.ones((300, 300)) / 300, [], []

        def note(i):
            seen.append(i)
            if not sent and i < 200 and threading.current_thread() is not threading.main_thread():
                sent.append(len(seen))
                signal.raise_signal(signal.SIGINT)
                time.sleep(0.05)  # Signals are looked for every 10 ms.

        step = lambda i, x: xf.debug.callback(note, i, ordered=True) or xf.numpy.tanh(x @ w)
        loop = xf.jit(lambda x: xf.lax.fori_loop(0, 300, step, x))
        try:
            while not sent:  # XLA decides when to leave the calling thread.
                seen.clear()
                loop(xf.jit(lambda w: w @ w @ w)(w))
            print("finished", len(seen))
        except KeyboardInterrupt:
            print("stopped", len(seen) - sent[0])
        print(event_loop.recv(8) == bytes([signal.SIGINT]))
    """
    assert run_script(script).split() == expected.split()


def test_exit_loses_no_print():
    script = """
        import xlafront as xf
        step = lambda i, x: xf.debug.print("{}", i) or xf.numpy.tanh(x @ x)
        xf.jit(lambda x: xf.lax.fori_loop(0, 300, step, x))(xf.numpy.ones((200, 200)))
    """
    np.testing.assert_array_equal(list(map(int, run_script(script).split())), range(300))


def test_a_forked_child_gets_an_error_and_keeps_what_needs_no_runtime():
    script = """
        import os, warnings
        import pytest
        import xlafront as xf, xlafront.numpy as xnp

        warnings.simplefilter("ignore", DeprecationWarning)
        def in_child(work):
            if (child := os.fork()) == 0:
                work()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        square = xf.jit(lambda x: x @ x)
        in_child(lambda: print(square(xnp.ones((300, 300)))[0, 0], flush=True))
        x = square(xnp.ones((300, 300))).block_until_ready()
        compiled = square.lower(x).compile()

        def work():
            for use in square, compiled, xf.jit(xnp.cos), xnp.sin, lambda x: x.T @ x:
                with pytest.raises(RuntimeError, match="forked"):
                    use(x)
            print(x.tolist()[0][0], xnp.arange(4).sum(), flush=True)

        in_child(work)
        print(int(square(x)[0, 0]))
    """
    assert run_script(script, timeout=60) == "300.0\n300.0 6\n27000000\n"
