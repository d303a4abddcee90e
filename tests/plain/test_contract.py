"""What `traceable` promises besides results: gradients, size, refusals and the user's lines."""

import io
import logging
import math
import pdb
import random
import traceback

import numpy as np
import pytest
from support.checks import assert_close
from support.plain import slopes
from support.random_python import check_program, stack_for

import xlafront as xf
import xlafront.numpy as xnp

X = np.float32([0.5, -1.0, 2.0, 0.0])
SCRATCH = np.zeros(2)
CALLS = 0


@pytest.mark.parametrize("first", range(0, 240, 40))
def test_random_programs(first):
    ran = [check_program(seed, stack_for(seed, 13)) for seed in range(first, first + 40)]
    assert sum(ran) > 25


def guarded_roots(x):
    total = 0.0
    for _ in range(3):
        for value in x:
            if value <= 0:
                continue
            while value > 0.3:
                value = value * 0.6
            total += np.sqrt(value) + math.log(value)
    return total + np.log(x[x > 0]).sum()


@pytest.mark.parametrize(
    "around", [lambda f: f, xf.jit, lambda f: lambda x: xf.jit(xf.vmap(f))(x[None])[0]]
)
def test_a_side_that_is_not_taken_has_no_slope(around):
    x = np.float32([0.4, -1.0, 2.0, -2.0])
    assert_close(around(xf.grad(xf.traceable(guarded_roots)))(x), slopes(guarded_roots, x), 1e-4)


def size_of(f, *args):
    return len(str(xf.make_jaxpr(xf.traceable(f))(*args)).splitlines())


def test_the_program_does_not_grow_with_the_number_of_steps():
    def simulate(n):
        def f(x):
            history, t = [], 0
            for i in range(n):
                x[i % 4] += sum(np.sin(x[0] * j) for j in range(n))
                history.append(x.sum())
            while t < n:
                x, t = x / 2, t + 1
            return np.array(history), x

        return f

    assert size_of(simulate(20), X) == size_of(simulate(3000), X)


def test_indices_that_are_known_to_fit_need_no_check():
    def f(x):
        i = 0
        while i < len(x) and x[i] > 0:
            i += 1
        for j in range(1, i):
            x[j - 1] = x[j]
        return x

    assert not xf.make_jaxpr(xf.traceable(f))(X).effects


def test_arguments_are_taken_by_value_and_results_are_arrays():
    class Model:
        def __init__(self):
            self.state = np.zeros(4)

        @xf.traceable
        def step(self, x, sizes):
            x += 1
            sizes[0] = 9
            self.state[:] += x
            return x, self.state

    x, sizes, model = X.copy(), [1], Model()
    for step in model.step, xf.jit(model.step):
        results = step(x, sizes)
        assert all(isinstance(y, xf.Array) for y in results)
        assert_close(results, (X + 1, X + 1))
        assert_close((x, sizes, model.state), (X, [1], np.zeros(4)))


def test_transformations_and_immutable_arrays_work_inside():
    @xf.traceable
    def f(x):
        def loss(y):
            y[0] = 0
            return (y**2).sum() if y[1] < 0 else y.sum()

        for _ in range(10):
            x -= 0.1 * xf.grad(loss)(x)
        frozen = alias = xnp.asarray(x)
        alias += 1
        return xf.lax.scan(lambda c, v: (max(c, v), c), 0.0, x.at[0].set(3))[0], frozen

    assert_close(xf.jit(f)(X), (3.0, X * np.float32([1, 0.8**10, 0.8**10, 0])))


def two_shapes(x):
    if x[0] > 0:
        x = x[1:]
    return x


def two_strings(x):
    label = "down"
    if x[0] > 0:
        label = "up"
    return len(label)


def no_result(x):
    if x[0] > 0:
        return x


def grows(x):
    found = []
    for value in x:
        if value > 0:
            found.append(value)
    return len(found)


def gains_a_key(x):
    seen = {}
    if x[0] > 0:
        seen["first"] = 1
    return len(seen)


def catches(x):
    try:
        return math.sqrt(x[0])
    except ValueError:
        return 0.0


def hides_a_refusal(x):
    try:
        return len({x[0]})
    except Exception:
        return 0.0


def recurses(x):
    return x if x[0] < 0.1 else recurses(x / 2)


def yields(x):
    def positive():
        for value in x:
            if value > 0:
                yield value

    return sum(positive())


def draws(x):
    return random.random() if x[0] > 0 else 0.0


def advances(x):
    numbers = iter([1, 2])
    if x[0] > 0:
        next(numbers)
    return next(numbers)


def advances_until(x):
    numbers = iter([1, 2, 3])
    for n in numbers:
        if n > x[0]:
            break
    return sum(numbers)


def grows_by_a_function(x):
    found = []
    if x[0] > 0:
        list.append(found, 1)
    return len(found)


def rounds_on_one_path(x):
    y = np.arange(4) if x[0] > 0 else x
    y[0] = 2.5
    return y


def gives_up(x):
    for value in x:
        if value > 9:
            return value


def may_alias(x):
    other = np.zeros(4)
    chosen = x if x[0] > 0 else other
    chosen[0] = 1
    return other


def outlives(x):
    SCRATCH[0] = x[0]
    return x


def without_source(x):
    return eval("lambda y: 1 if y > 0 else 2")(x[0])


REFUSED = {
    two_shapes: r"`x` is an array of shape \(3,\) on one path",
    two_strings: "`label` is 'up' on one path and 'down'",
    no_result: "The result is None on one path and an array",
    grows: "list cannot grow",
    gains_a_key: "dict cannot grow",
    catches: "no `try`",
    hides_a_refusal: "member of a set",
    recurses: "recursion",
    yields: "cannot steer a generator",
    draws: "`random` would run once",
    advances: "iterator cannot advance",
    advances_until: "How far this iterator",
    grows_by_a_function: "list cannot grow",
    rounds_on_one_path: "`y` has integers on one path",
    may_alias: "`chosen` was changed",
    outlives: "`SCRATCH` .* would be lost",
    without_source: "source of `<lambda>`",
}


@pytest.mark.parametrize("f", REFUSED)
def test_refusals_name_the_line(f):
    with pytest.raises(xf.errors.UntraceableError, match=REFUSED[f]) as caught:
        xf.jit(xf.traceable(f))(X)
    assert f"{__file__}:" in str(caught.value)


def test_giving_up_is_refused_only_when_it_happens():
    f = xf.jit(xf.traceable(gives_up))
    assert f(X * 9) == 18
    with pytest.raises(xf.errors.UntraceableError, match="None for these arguments"):
        f(X)


def test_integers_meet_floats_as_in_numpy():
    f = lambda k: (k / 3, k * np.float32(0.1), (k > 1).mean(), np.sqrt(k), np.searchsorted(k, k))
    with xf.enable_x64():
        got, want = xf.jit(xf.traceable(f))(k := np.int32([1, 2, 2**24 + 1])), f(k)
    assert [x.dtype for x in got] == [x.dtype for x in want]
    assert_close(got, want)


def test_known_tests_are_left_to_python():
    assert_close(xf.grad(lambda x: xf.traceable(recurses)(x).sum())(X), np.full(4, 1 / 8))
    assert xf.traceable(two_strings)(X) == 2
    assert_close(xf.grad(xf.traceable(yields))(X), np.float32(X > 0))


def test_an_integer_of_pythons_does_not_wrap_around():
    @xf.jit
    @xf.traceable
    def factorial(n):
        total = 1
        for k in range(1, n + 1):
            total *= k
        return total

    assert factorial(12) == math.factorial(12)
    with pytest.raises(OverflowError, match="does not fit in int32"):
        factorial(13)


def test_a_long_loop_that_cannot_be_rolled_says_why():
    def f(x):
        for i in range(1001):
            if i > 3:
                break
            logging.debug("step")
            x = x + 1
        return x

    with pytest.warns(UserWarning, match="unrolled.*`debug` may have side effects"):
        assert_close(xf.jit(xf.traceable(f))(X), X + 4)


def test_globals_are_carried():
    def count():
        global CALLS
        CALLS += 1

    def f(x):
        global CALLS
        CALLS = 0
        for value in x:
            if value > 0:
                count()
        return CALLS

    assert xf.jit(xf.traceable(f))(X) == 2


def checked(x):
    for i in range(20):
        assert x[i % 4] > -2, "too low"
        x = np.log(x) if i == 19 else x
    return x


def test_errors_show_the_users_line():
    with pytest.raises(AssertionError, match="too low") as caught:
        xf.jit(xf.traceable(checked))(X - 2)
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.name, last.line) == ("checked", 'assert x[i % 4] > -2, "too low"')
    line = checked.__code__.co_firstlineno + 3
    with xf.debug_nans(), pytest.raises(FloatingPointError, match=rf"py:{line} \(checked\)"):
        xf.jit(xf.traceable(checked))(X)


def test_the_debugger_sees_the_users_variables():
    shown = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO("p scale, x\nc\n"), stdout=shown, readrc=False)

    def f(x):
        scale = 7
        if x[0] > 0:
            debugger.set_trace()
            x = x + 1
        return x * scale

    xf.make_jaxpr(xf.traceable(f))(X)
    assert "(7, Traced<float32[4]>)" in shown.getvalue()
    assert f"{__file__}(" in shown.getvalue() and ")f()" in shown.getvalue()


def test_a_file_that_has_been_edited_is_not_trusted(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    path.write_text("def f(x):\n    return x + 1 if x > 0 else x\n")
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    path.write_text("def f(x):\n    return x - 1 if x > 0 else x\n")
    with pytest.raises(xf.errors.UntraceableError, match="source of `f`"):
        xf.jit(xf.traceable(namespace["f"]))(1.0)


def test_errors_without_it_point_to_the_way_out():
    def asserts(x):
        assert x > 0

    with pytest.raises(xf.errors.TracerBoolConversionError, match="traceable"):
        xf.jit(lambda x: 1 if x > 0 else 2)(1.0)
    with pytest.raises(xf.errors.TracerBoolConversionError, match=r"debug\.check"):
        xf.jit(asserts)(1.0)
    assert xf.grad(lambda x: x * (x * x).item())(3.0) == 9
