"""Running one case on a frontend, and judging its results."""

import collections
import dataclasses
import importlib

import numpy as np

from support.accuracy import BOUNDS, WELL_CONDITIONED

_REFUSALS = (AttributeError, NotImplementedError, TypeError, ValueError, RuntimeError)


@dataclasses.dataclass
class Miss:
    result: str
    point: tuple
    got: complex
    want: complex
    condition: float
    error: float

    def __str__(self):
        show = lambda x: f"{x:.9g}" if x.imag else f"{x.real:.9g}"
        place = ", ".join(f"{x:.9g}" for x in self.point)
        return (
            f"{self.result} at {place}: {show(self.got)} for {show(self.want)} "
            f"(error {self.error:.0e}, condition {self.condition:.2g})"
        )


def load(frontend):
    for module in ("numpy", "nn", "scipy.special", "scipy.stats"):
        importlib.import_module(f"{frontend}.{module}")
    return importlib.import_module(frontend)


def evaluate(xf, case, args, compiled):
    """The value, and the slope in each argument by reverse mode. One that is refused is None."""
    positions = case.smooth if case.slopes else []

    def with_slopes(positions, *args):
        function = case.call(xf)

        def of_chosen(*chosen):
            changed = dict(zip(positions, chosen))
            return function(*[changed.get(i, x) for i, x in enumerate(args)])

        if not positions:
            return [function(*args)]
        value, pull = xf.vjp(of_chosen, *[args[i] for i in positions])
        return [value, *pull(xf.numpy.ones_like(value))]

    def run(positions):
        f = lambda *args: with_slopes(positions, *args)
        try:
            results = (xf.jit(f) if compiled else f)(*map(xf.numpy.asarray, args))
        except _REFUSALS:
            return None
        return list(map(np.asarray, results))

    with xf.enable_x64(args[0].real.dtype == np.float64):
        if results := run(positions):
            return results
        return [(run(chosen) or [None])[-1] for chosen in [[], *[[i] for i in positions]]]


def _error(got, want, info):
    """The relative error, or None if the dtype has no normal number for the result."""
    size, tiny = max(abs(want.real), abs(want.imag)), float(info.tiny)
    if want != want or not tiny * 1.001 <= size <= float(info.max) * 0.999:
        return None
    pairs = (got.real, want.real), (got.imag, want.imag)
    # A subnormal part of a complex number may have been flushed.
    gaps = [0 if x == 0 and abs(y) < tiny else x / size - y / size for x, y in pairs]
    error = np.hypot(*gaps) / abs(want / size)
    return error if error == error else np.inf


def judge(case, references, args, results):
    """A tally of the results that were compared, refused or without a reference, and the misses."""
    info = np.finfo(args[0].dtype)
    bound, names = BOUNDS[info.dtype.name], ["value", *[f"slope {i}" for i in case.smooth]]
    assert all(y is None or y.real.dtype == info.dtype for y in results), case.name
    tally, misses = collections.Counter(), []
    for row, point in enumerate(zip(*[x.tolist() for x in args])):
        wanted = references.quick(point)
        if wanted is None:
            tally["unknown"] += len(results)
            continue
        for i, (name, result, want) in enumerate(zip(names, results, wanted)):
            got = complex(np.nan if result is None else result[row])
            if (error := _error(got, want, info)) is None:
                continue
            tally["refused" if result is None else "compared"] += 1
            if result is None or error < bound:
                continue
            if (careful := references.careful(point)) is None:
                tally.update(compared=-1, unknown=1)
                continue
            want, condition = careful[0][i], careful[1][i]
            error = _error(got, want, info)
            if error is not None and error >= bound and condition <= WELL_CONDITIONED:
                misses.append(Miss(name, point, got, want, condition, error))
    return tally, misses
