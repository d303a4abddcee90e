"""Branches, loops, jumps, errors and prints on traced values, against Python.

PYTEST_DONT_REWRITE, so that the `assert`s are Python's.
"""

import contextlib
import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest
from support.plain import cases, check, programs_in

V, W = [3.0, -1.0, 4.0, -1.5, 5.0, 9.0], [-2.0, -6.0, -5.0, -3.0, -5.5, -8.0]
LONG = np.sin(np.arange(20.0))


@cases(-2.0, 0.0, 0.5, 7.0)
def branches(x):
    if x < 0:
        y = -x
    elif 0 < x < 1 or not x:
        y = 1
    else:
        return x if x > 9 else 2 * x
    return y + (x and 3.0)


@cases((V, 2), (V, 9), (W, 0))
def short_circuits_guard(x, i):
    return i < len(x) and x[i] > 0


@cases(4.0, 9.0, 1.0)
def newton(a):
    x = 1.0
    while abs(x * x - a) > 1e-5:
        x = (x + a / x) / 2
    return x


@cases(1, 6, 27)
def collatz(n):
    steps = 0
    while True:
        if n == 1:
            break
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
    return steps


@cases((LONG, 0.95), (LONG, 2.0), (LONG, -1.0))
def loop_else(x, limit):
    for i, value in enumerate(x):
        if value > limit:
            found = i
            break
    else:
        found = -1
    return found


@cases((LONG, 0.0), (LONG, 1.9), (LONG, 5.0))
def returns_from_depth(x, target):
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            if x[i] + x[j] > target:
                return i, j
    return -1, -1


@cases((1, 9, 2), (9, 1, -3), (5, 5, 1), (1, 2, 0))
def traced_range(a, b, c):
    total = 0
    for i in range(a, b, c):
        total += i
    for i in reversed(range(b)):
        total = 2 * total % 100 + i
    return total


@cases(LONG, -LONG)
def zipped(x):
    total = 0
    for k, (a, b, c) in enumerate(zip(x, reversed(x), list(range(15))), 3):
        total += k * a * b - c
    for i, j in itertools.product(range(4), range(5)):
        total += x[5 * i + j] * i
    for n in itertools.count(1):
        if n * x[1] ** 2 > 9:
            return total + n


@cases(0, 3)
def unbound(n):
    for i in range(n):
        last = i * 0.5
    return last


@cases(LONG, -LONG)
def starts_as_none_or_zero(x):
    best, velocity = None, 0
    for value in x:
        velocity = 0.5 * velocity + x[:2] * value
        if best is None or value > best:
            best = value
    return best, velocity


@cases(1.0, 0.1)
def counts_steps_as_python_does(y):
    t, history = 0.0, []
    while t < 3.0:
        y, t = y - 0.1 * y, t + 0.1
        history.append(y)
    return np.array(history)


@cases(1.0, -3.0)
def large_integers_meet_floats(x):
    total, factorial = 1.0, 1
    for k in range(1, 25):
        factorial *= k
        total += x**k / factorial + 1 / (k + 70000) ** 2 + (-1) ** k * 2**-k
    return total


@cases(LONG)
def needs_python_integers(x):
    layers, size = [np.tanh, np.sin, lambda y: y * 2] * 4, 1
    for i in range(len(layers)):
        x = layers[i](x) + math.factorial(i % 3)
    for _ in range(12):
        x, size = x * 0.5, size + 1
    return x[:size] + np.ones(size)


@cases((LONG, 5), (LONG, 0))
def comprehensions(x, n):
    squares = [v * v for v in x]
    table = np.array([[x[i] * j for j in range(10)] for i in range(11)])
    total = sum(x[j] * j for j in range(n) if x[j] > 0) + max(abs(v) for v in x)
    tests = any(v > 0.99 for v in x), all(x[i] < 0.9 for i in range(n))
    return sum(squares), table, total, tests, {k: v for k, v in zip("ab", x)}, min(x), sorted(x[:3])


@cases(V, W)
def chooses_by_key(x):
    row = max(range(len(x)), key=lambda i: abs(x[i]))
    return row, [10, 20, 30, 40, 50, 60][row], x[row] in (9.0, 1.0), (row, 1) == (5, 1)


class Problem(Exception):
    def __init__(self, value, step):
        super().__init__(f"{value:.1f} is too large at step {step}")


@cases(0.5, -1.0, 3.0, 30.0)
def raises(x):
    print("start", x)
    assert x >= 0, f"negative: {x}"
    if x > 20:
        raise KeyError("large")
    for step in range(12):
        x = x * x
        if x > 100:
            raise Problem(x, step)
    print(f"end {x:.2f} {step!r:>3}", "%d" % step, "{} {}".format(step, "s"), [step], sep="|")  # noqa: UP031
    return x


@cases((1.0, 1), (-1.0, 1), (1.0, 0), (1.0, 7), (np.inf, 1))
def errors_of_python(x, i):
    root = math.sqrt(x) + 1 / int(i) + [1, 2, 3][i]
    return root, int(x), round(x * 2.5), math.floor(-x / 3)


@cases(3, 0)
def prints_in_order(n):
    for i in range(n):
        print("outer", i, end=" ")
        if i % 2:
            print("odd", i / 2, i > 0, end=" ")
        print()
    print("done")
    return n


@dataclasses.dataclass
class Counter:
    total: float = 0
    calls: int = 0

    def add(self, x):
        self.calls += 1
        if x > 0:
            self.total += x

    @property
    def mean(self):
        return self.total / self.calls if self.calls else 0.0


class Doubler(Counter):
    def __init__(self):
        super().__init__()
        self.__factor = 2

    def __call__(self, x):
        if x != 0:
            super().add(self.__factor * x)


@cases(LONG, -LONG)
def state_in_objects(x):
    counter, stats, pair, peak = Doubler(), {"low": 0.0}, [0, 1], 0.0

    def note(value):
        nonlocal peak
        if value > peak:
            peak = value
        stats["low"] = min(stats["low"], value)

    for value in x:
        counter(value)
        functools.partial(note, value)()
        pair[0], pair[1] = pair[1], pair[0] + value
    return counter.mean, stats, pair, peak


@cases(2.0, -2.0)
def new_objects_are_merged(x):
    state = Counter(x, 1) if x > 0 else Counter()
    while state.total < 9:
        state = Counter(state.total * 2 + 1, state.calls + 1)
    state.calls += 1
    return state.total, state.calls


@cases(2.0, -2.0)
def known_try_and_with(x):
    try:
        scale = {}["missing"]
    except KeyError:
        scale = 3
    with np.errstate(all="ignore"), contextlib.nullcontext():
        if x < 0:
            return x
    match scale:
        case 3:
            return scale * x


def halves(n):
    while n:
        yield n
        n //= 2


def power(x, n):
    return 1 if n == 0 else abs(x) * power(x if x > 0 else -x, n - 1)


@cases(2.0, -0.5)
def generators_and_recursion(x):
    for n in halves(5):
        if (y := power(x, n)) < 1:
            break
    return y, n


@cases(V, W)
def orders_tuples_and_lists(x):
    items = list(x)
    items.sort(key=abs, reverse=True)
    print("up" if x[0] > 0 else "down")
    if x[0] > 99:
        raise SystemExit(1)
    return items, min((abs(v), i) for i, v in enumerate(x)), [x[0], 1] <= [x[0], x[1]]


@pytest.mark.parametrize("program", programs_in(globals()))
def test_program(program):
    check(program, *program.cases)
