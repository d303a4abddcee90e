"""Random programs of plain Python and NumPy, as source text, compared with Python running them.

    PYTHONPATH=tests python -m support.random_python --count 20000

They run in 64 bits, so that rounding does not send Python and XLA down different branches.
"""

import argparse
import collections
import linecache
import math
import random
import traceback
import types

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp
from support.checks import assert_close
from support.plain import assert_same, outcome, slopes
from xlafront._src.core.stage import eval_jaxpr, rebind, stage

PROLOGUE = """\
def helper(v, t):
    if t > 0.31:
        v[1:] *= 0.5
        return v[0]
    v[0] = t
    return 1

def f(x, y, s, n):
    a, b, k, z = 1, s, 0, np.zeros(6)
    u, w, m = x, z[::-1], y.reshape(2, 3)
    d, o = {"p": 0.5, "q": [0, 1.5]}, SimpleNamespace(t=0.0)
    def bump(t):
        nonlocal b
        if t < b - 0.13:
            b = np.sin(b + t)
        return b
"""
RESULT = "a + b + k + o.t + d['p'] + sum(d['q']) + np.sin(x + 2 * y + 3 * z + 4 * u) @ np.arange(6)"


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.counters, self.left, self.names = [], [], 14, 0

    def pick(self, *choices):
        found = self.random.choice(choices)
        return found() if callable(found) else found

    def integer(self):
        counters = [*self.counters, *self.counters, "n", "k", "2"]
        one = lambda: self.random.choice(counters)
        return self.pick(
            one, one, one, lambda: f"({one()} + {one()})", lambda: f"({one()} * {one()} - 3)",
            lambda: f"min({one()}, 3)", lambda: f"int({self.test()})", lambda: f"({one()} // 2)",
        )  # fmt: skip

    def index(self):
        safe = lambda: f"{self.integer()} % 6"
        return self.pick(*[safe] * 8, "0", "-1", "3", "n", "n - 6", self.integer)

    def vector(self):
        return self.pick("x", "y", "z", "u", "w", "x", "m.ravel()", "y[::-1]")

    def part(self, v):
        n = self.integer()
        return self.pick(f"{v}[:{n}]", f"{v}[{n}:]", f"{v}[{v} > 0.21]", f"{v}[{n}:{n} + 2]")

    def number(self, depth=2):
        leaves = ["a", "b", "s", "0.7", "o.t", "d['p']", "d['q'][1]"]
        leaves += [lambda: f"{self.vector()}[{self.index()}]"] * 4
        if not depth:
            return self.pick(*leaves)
        inner = lambda: self.number(depth - 1)
        return self.pick(
            *leaves, lambda: f"np.sin({inner()} * {inner()})", lambda: f"math.cos({inner()})",
            lambda: f"({inner()} - {inner()}) / 2", lambda: f"max({inner()}, {inner()} + 0.17)",
            lambda: f"({inner()} if {self.test(0)} else {inner()})", lambda: f"bump({inner()})",
            lambda: f"np.sin({self.part(self.vector())}).sum()", lambda: f"0.1 * {self.integer()}",
            lambda: f"helper({self.vector()}, {inner()})", lambda: f"m[{self.integer()} % 2][1]",
            lambda: f"sum(np.cos(x[j]) / 4 for j in range({self.integer()} % 7) if j != n)",
            lambda: f"d['q'][{self.integer()} % 2]", lambda: f"math.sqrt({inner()} + 1.37)",
        )  # fmt: skip

    def test(self, depth=1):
        simple = [
            lambda: f"{self.number(depth)} > {self.number(0)} - 0.113",
            lambda: f"-0.57 < {self.number(0)} < 0.61",
            lambda: f"{self.random.choice([*self.counters, 'n', 'k'])} % 3 == 1",
            lambda: f"({self.vector()} > 0.83).any()",
        ]
        if not depth:
            return self.pick(*simple)
        joined = lambda: f"({self.test(0)} {self.pick('and', 'or', 'and not')} {self.test(0)})"
        return self.pick(*simple, joined)

    def simple(self):
        v, target = self.vector(), self.pick("a", "b", "o.t", "d['p']", "d['q'][0]")
        name, part = self.pick("x", "y", "z", "u", "w"), self.part(v)
        shown = lambda: f"format({self.number(1)} + 7, '.3f')"
        return self.pick(
            *[lambda: f"{target} {self.pick('=', '+=')} np.sin({self.number()})"] * 3,
            *[lambda: f"{v}[{self.index()}] {self.pick('=', '-=')} np.cos({self.number()})"] * 3,
            lambda: f"{target} = {self.pick('0', '2', 'a')}",
            lambda: f"k = ({self.integer()} + 1) % 5",
            lambda: f"{name} *= np.cos({self.vector()})",
            lambda: f"{v}[1:] = np.sin({self.vector()}[:-1])",
            lambda: f"{part} = np.cos({part})",
            lambda: f"{part} *= 0.5",
            lambda: f"m.T[{self.integer()} % 3] += 0.25",
            lambda: f"{v}.fill(np.sin({self.number(1)}))",
            lambda: f"u = {self.pick('np.sin(u) + 0.1', 'x.copy()', 'np.ones(6)', 'z', 'u[::-1]')}",
            lambda: f"a, b = b, {self.pick('a', 'u[2]')}",
            lambda: f"print('at {len(self.lines)}', {self.integer()}, {shown()})",
            lambda: f"assert {self.number(0)} < 0.97, f'line {len(self.lines)}: {{k}}'",
        )

    def jump(self, in_loop):
        jumps = ["break", "continue"] * 3 * in_loop
        error = f"raise KeyError({len(self.lines)})"
        return self.pick(
            *jumps, f"return {RESULT}", lambda: f"return {self.number(1)} * 1.0", error
        )

    def block(self, depth, in_loop, may_jump=False):
        add = lambda text: self.lines.append("    " * depth + text)
        for _ in range(self.random.randint(1, 3) if depth > 1 else 4):
            self.left -= 1
            kind = self.pick("if", "if", "for", "while", *["simple"] * (2 + depth))
            if kind == "simple" or self.left < 0 or depth > 3:
                add(self.simple())
            elif kind == "if":
                add(f"if {self.test()}:")
                self.block(depth + 1, in_loop, True)
                if self.random.random() < 0.5:
                    add(self.pick("else:", lambda: f"elif {self.test()}:"))
                    self.block(depth + 1, in_loop, True)
            else:
                self.loop(kind, depth, in_loop, add)
        if may_jump and self.random.random() < 0.35:
            add(self.jump(in_loop))

    def loop(self, kind, depth, in_loop, add):
        self.names += 1
        i = f"i{self.names}"
        if kind == "while":
            add(f"{i} = 0")
            more = self.pick("", lambda: f" and {self.test(0)}")
            add(f"while {i} < {self.pick('n', '3', '10')}{more}:")
            add(f"    {i} += 1")
        else:
            ranges = ["2", "11", "n", "9, n, -2", lambda: f"{self.integer()} % 4, 5"]
            over = lambda: f"{i} in range({self.pick(*ranges)})"
            elements = lambda: f"{i}, a in enumerate({self.vector()})"
            add(f"for {self.pick(over, over, over, elements)}:")
        self.counters.append(i)
        self.block(depth + 1, True)
        self.counters.pop()
        if self.random.random() < 0.2:
            add("else:")
            self.block(depth + 1, in_loop, True)


def program(seed):
    writer = Writer(seed)
    writer.block(1, False)
    text = PROLOGUE + "\n".join([*writer.lines, f"    return {RESULT}\n"])
    name = f"<random program {seed}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name  # As a notebook does.
    namespace = {"np": np, "math": math, "SimpleNamespace": types.SimpleNamespace}
    exec(compile(text, name, "exec"), namespace)
    return namespace["f"], text


def _in_scan(f):
    return lambda *args: xf.lax.scan(lambda _, xs: (0, f(*xs)), 0, [x[None] for x in args])[1][0]


def _check_values(f, transformed, inputs):
    for args in inputs:
        assert_same(outcome(transformed, *args), outcome(f, *args), 1e-8)


def _check_raises(f, transformed, inputs):
    """An exception that no input escapes is raised while tracing, ahead of any other."""
    for args in inputs:
        got, want = outcome(transformed, *args), outcome(f, *args)
        if not isinstance(got[0], (AssertionError, KeyError, IndexError, ValueError)):
            assert_same(got, want)


def _check_lanes(f, mapped, inputs):
    wanted = [outcome(f, *args) for args in inputs]
    got, printed = outcome(mapped, *map(np.stack, zip(*inputs)))
    errors = [str(x) for x, _ in wanted if isinstance(x, Exception)]
    if errors:
        assert isinstance(got, Exception) and str(got) in errors, (got, errors)
    else:
        assert_same((got, ""), (np.array([x for x, _ in wanted], float), ""), 1e-8)
        assert set(printed.splitlines()) == {x for _, text in wanted for x in text.splitlines()}


def _check_slopes(f, differentiated, inputs):
    for x, *rest in inputs:
        got, want = outcome(differentiated, x, *rest), outcome(f, x, *rest)
        if isinstance(want[0], Exception) or isinstance(got[0], Exception):
            assert_same(got, want)
            continue
        assert_same((got[0][0], got[1]), want, 1e-8)
        quiet = lambda x, rest=rest: outcome(f, x, *rest)[0]
        try:
            coarse, fine = slopes(quiet, x, step=1e-5), slopes(quiet, x, step=1e-7)
        except TypeError:  # A step has led to an error.
            continue
        if np.allclose(coarse, fine, 1e-5, 1e-5):
            assert_close(got[0][1], fine, 1e-4)


def _by_jvp(g):
    return lambda *args: xf.jacfwd(lambda *xs: (y := g(*xs), y), has_aux=True)(*args)[::-1]


def _first_lane(g):
    return lambda *args: xf.tree.map(lambda y: y[0], xf.vmap(g)(*[x[None] for x in args]))


def _in_python(eqn, operands):
    name, params = eqn.primitive.name, eqn.params
    if name == "cond":
        return eval_jaxpr(params["branches"][int(operands[0])], operands[1:], _in_python)
    if name not in ("scan", "while"):
        return rebind(eqn, operands)
    consts, carry = operands[: params["num_consts"]], operands[params["num_consts"] :]
    for _ in range(params["length"]) if name == "scan" else iter(lambda: bool(carry[0]), False):
        carry = eval_jaxpr(params["jaxpr"], [*consts, *carry], _in_python)
    return carry


def _interpreted(g):
    """One trace for all inputs, run without XLA. That is many times quicker."""
    traces = []

    def run(*args):
        args = [xnp.asarray(x) for x in args]
        body = lambda *xs: xf.tree.leaves(g(*xs))
        traces[:] = traces or [stage(body, [x.aval for x in args])]
        return eval_jaxpr(traces[0].jaxpr, [*traces[0].consts, *args], _in_python)[0]

    return run


STACKS = {
    "jit": (_check_values, xf.jit),
    "jit of scan": (_check_values, lambda g: xf.jit(_in_scan(g))),
    "jit of vmap": (_check_lanes, lambda g: xf.jit(xf.vmap(g))),
    "vmap": (_check_lanes, xf.vmap),
    "grad": (_check_slopes, xf.value_and_grad),
    "jit of grad": (_check_slopes, lambda g: xf.jit(xf.value_and_grad(g))),
    "jit of grad of checkpoint": (
        _check_slopes,
        lambda g: xf.jit(xf.value_and_grad(xf.checkpoint(g))),
    ),
    "jit of vmap of grad": (_check_slopes, lambda g: xf.jit(_first_lane(xf.value_and_grad(g)))),
    "jit of jacfwd": (_check_slopes, lambda g: xf.jit(_by_jvp(g))),
    "interpreted": (_check_values, _interpreted),
}


def check_program(seed, stack):
    """Whether it ran. A refusal is allowed where aliases depend on traced values."""
    f, text = program(seed)
    rng = np.random.default_rng(seed)
    draw = lambda *shape: rng.uniform(-1, 1, shape)[()]
    inputs = [(draw(6), draw(6), draw(), rng.integers(6)) for _ in range(3)]
    check, transform = STACKS[stack]
    if all(isinstance(outcome(f, *args)[0], Exception) for args in inputs):
        check, transform = _check_raises, _interpreted
    try:
        with xf.enable_x64():
            check(f, transform(xf.traceable(f)), inputs)
    except xf.errors.UntraceableError as error:
        if "share their memory" not in str(error):
            error.add_note(text)
            raise
        return False
    except Exception as error:
        error.add_note(f"Seed {seed}, under {stack}:\n{text}")
        raise
    return True


def stack_for(seed, compiled):
    """Every `compiled`th program takes its turn among the stacks."""
    return "interpreted" if seed % compiled else list(STACKS)[seed // compiled % (len(STACKS) - 1)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--compiled", type=int, default=1, help="compile one program in so many")
    options, counts = parser.parse_args(), collections.Counter()
    for seed in range(options.first, options.first + options.count):
        try:
            counts[
                "equal" if check_program(seed, stack_for(seed, options.compiled)) else "refused"
            ] += 1
        except Exception as error:
            counts["wrong"] += 1
            print(
                seed,
                stack_for(seed, options.compiled),
                traceback.format_exception_only(error)[0][:300],
                flush=True,
            )
    print(dict(counts))
    raise SystemExit(counts["wrong"] > 0)
