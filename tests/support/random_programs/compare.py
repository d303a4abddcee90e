"""Checks one seed: the effect log against Python's, and the value against finite differences."""

import collections
import contextlib
import itertools

import numpy as np

import xlafront as xf
from support.random_programs.generate import generate
from support.random_programs.interpreter import interpreted
from support.random_programs.reference import DIRECTION, OFFSETS, WEIGHTS, Run, surely_unbatched
from support.random_programs.traced import build, transformed

STEP = 1e-4


class Discontinuous(Exception):
    """Finite differences straddle a branch, so they say nothing about the derivative."""


def expected_value(program, stack, x, w):
    """The value of the transformed program, and the discrete choices on the way to it."""
    if not stack:
        run = Run(program, x, w)
        return run.value, run.decisions
    inner = lambda x, w: expected_value(program, stack[:-1], x, w)
    if stack[-1] == "vmap":
        values, decisions = zip(*(inner(x + offset, w) for offset in OFFSETS))
        return np.dot(values, WEIGHTS), decisions
    value, decisions = inner(x, w)
    if stack[-1] in ("jit", "checkpoint"):
        return value, decisions
    moved = [
        inner(x + k * STEP * DIRECTION[0], w + k * STEP * DIRECTION[1]) for k in (-2, -1, 1, 2)
    ]
    if any(choices != decisions for _, choices in moved):
        raise Discontinuous
    slope = np.dot([v for v, _ in moved], [1, -8, 8, -1]) / (12 * STEP)
    return slope + value * (stack[-1] == "value_and_grad"), decisions


def _same(events, others):
    return len(events) == len(others) and all(
        tag == other_tag and all(abs(a - b) < 1e-9 * (1 + abs(a)) for a, b in zip(values, theirs))
        for (tag, values), (other_tag, theirs) in zip(events, others)
    )


def _allowed_forms(lanes, axes, once):
    """An effect fires per active lane, in order, except along axes on which nothing differs."""
    for collapsed in [(True,) * axes] if once else itertools.product((False, True), repeat=axes):
        groups = collections.defaultdict(list)
        for lane, event in lanes.items():
            groups[tuple(i for i, gone in zip(lane, collapsed) if not gone)].append(event)
        full = len(OFFSETS) ** sum(collapsed)
        if all(_same(group, group[:1] * full) for group in groups.values()):
            yield [group[0] for group in groups.values()]


def check_log(program, axes, x, w, log):
    places = collections.defaultdict(dict)
    for lane in itertools.product(range(len(OFFSETS)), repeat=axes):
        for place, tag, values in Run(program, x + sum(OFFSETS[i] for i in lane), w).events:
            places[place][lane] = tag, values
    unbatched, positions = surely_unbatched(program), {0}
    for place in sorted(places):
        tag = next(iter(places[place].values()))[0]
        forms = list(_allowed_forms(places[place], axes, tag in unbatched))
        reached = {i + len(f) for i in positions for f in forms if _same(log[i : i + len(f)], f)}
        assert reached, f"effects: at {max(positions)}, expected one of {forms}, in {log}"
        positions = reached
    assert len(log) in positions, f"effects: extra ones after {max(positions)}, in {log}"


def check_seed(seed, on_xla):
    program, stack, (x, w) = generate(seed)
    log = []
    f = build(program, log)
    for name in stack:
        f = transformed(name, f)
    with xf.enable_x64(), contextlib.nullcontext() if on_xla else interpreted():
        got = float(f(xf.numpy.float64(x), xf.numpy.float64(w)))
    check_log(program, stack.count("vmap"), x, w, log)
    with contextlib.suppress(Discontinuous):
        want, _ = expected_value(program, stack, x, w)
        assert abs(got - want) < 1e-5 * (1 + abs(want)), f"value: {got}, expected {want}"
