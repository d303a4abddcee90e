import os
import subprocess
import sys
import traceback

import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.config import override

X = xnp.ones(3)


def broken(x):
    return xnp.concatenate([x[None], xnp.ones((2, 2))])


def frames(error):
    return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


ROUTES = {
    "jit": lambda: xf.jit(broken)(X),
    "lower": lambda: xf.jit(broken).lower(X),
    "grad": lambda: xf.grad(broken)(X),
    "jacfwd": lambda: xf.jacfwd(broken)(X),
    "vmap": lambda: xf.vmap(broken)(X[None]),
    "pmap": lambda: xf.pmap(broken)(X[None]),
    "map": lambda: xf.lax.map(broken, X[None]),
    "cond": lambda: xf.lax.cond(True, broken, broken, X),
    "nested": lambda: xf.jit(xf.vmap(xf.grad(xf.checkpoint(broken))))(X[None]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_only_the_users_frames_show(route):
    with override(traceback_filtering="auto"), pytest.raises(TypeError) as caught:
        ROUTES[route]()
    assert frames(caught.value)[1:] == ["<lambda>", "broken"]
    assert len(caught.value.__notes__) == 1 and "FILTERING=off" in caught.value.__notes__[0]
    assert str(caught.value).count("test_tracebacks.py") == 1


@pytest.mark.parametrize("mode", ["off", "quiet_remove_frames", "tracebackhide"])
def test_the_other_modes(mode):
    with override(traceback_filtering=mode), pytest.raises(TypeError, match="broken") as caught:
        ROUTES["jit"]()
    assert ("stage" in frames(caught.value)) == (mode == "off")
    assert not hasattr(caught.value, "__notes__")


MISTAKE = "import xlafront.numpy as xnp\nxnp.stack([xnp.ones(2), xnp.ones(3)])"


def run_script(script, mode):
    env = {**os.environ, "XLAFRONT_TRACEBACK_FILTERING": mode}
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)


def test_an_uncaught_error_of_an_array_function():
    done = run_script(MISTAKE, "auto")
    assert "At <string>:2 (<module>)" in done.stderr and "_src" not in done.stderr


def test_with_filtering_off_at_import_the_hook_is_left_alone():
    script = "import sys, xlafront; print(sys.excepthook is sys.__excepthook__)\n" + MISTAKE
    done = run_script(script, "off")
    assert done.stdout == "True\n"
    assert '"<string>", line 3' in done.stderr and "_src" in done.stderr


def test_hooks_from_before_and_after_the_import_each_run_once():
    script = """
import sys
def install(name):
    previous = sys.excepthook
    def hook(kind, error, traceback):
        print(name, kind.__name__, traceback is error.__traceback__)
        previous(kind, error, traceback)
    sys.excepthook = hook
install("before")
import xlafront
install("after")
"""
    done = run_script(script + MISTAKE, "auto")
    assert done.stdout == "after ValueError True\nbefore ValueError True\n"
    assert done.returncode == 1 and "_src" not in done.stderr


def test_the_users_own_error_keeps_its_message_and_gains_the_forward_line():
    def backward(_, g):
        raise ValueError("mine")

    f = xf.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), backward)

    def loss(x):
        return 2 * f(x)

    with pytest.raises(ValueError) as caught:
        xf.jit(xf.grad(xf.checkpoint(loss)))(1.0)
    assert caught.value.args == ("mine",)
    (note,) = caught.value.__notes__
    assert note.startswith("In the backward pass of") and note.endswith("(loss): return 2 * f(x)")


class Layer:
    def __call__(self, x):
        self.cache = {"last": [xnp.sin(x)]}
        return x.sum()


@pytest.mark.parametrize(
    "run",
    [
        lambda f: xf.jit(f)(X),
        lambda f: xf.grad(f)(X),
        lambda f: xf.vmap(f)(X),
        lambda f: xf.lax.map(f, X),
    ],
)
def test_check_tracer_leaks_names_the_holder(run):
    run(Layer())
    with xf.check_tracer_leaks(), pytest.raises(xf.errors.UnexpectedTracerError) as caught:
        run(Layer())
    assert "f.cache['last'][0] still holds" in str(caught.value)
    assert "of Layer has returned" in str(caught.value) and "(__call__)" in str(caught.value)


def test_check_tracer_leaks_allows_a_rule_that_closes_over_a_tracer():
    @xf.jit
    def f(y, k):
        times_k = xf.custom_vjp(lambda y: k * y)
        times_k.defvjp(lambda y: (k * y, None), lambda _, g: (k * g,))
        return times_k(y), y

    with xf.checking_leaks():
        assert xf.grad(f, has_aux=True)(5.0, 3.0) == (3, 5)
