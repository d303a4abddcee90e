"""Running one case on a frontend, and judging its results."""

import collections
import dataclasses

import numpy as np

from support.accuracy import BOUNDS, WELL_CONDITIONED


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


def _results(xf, case, args, compiled):
    """The value, and the slope in each argument by reverse mode. One that is refused is NaN."""
    function = case.call(xf)

    def with_slopes(positions, *args):
        def of_chosen(*chosen):
            changed = dict(zip(positions, chosen))
            return function(*[changed.get(i, x) for i, x in enumerate(args)])

        if not positions:
            return [function(*args)]
        value, pull = xf.vjp(of_chosen, *[args[i] for i in positions])
        return [value, *pull(xf.numpy.ones_like(value))]

    def run(positions):
        f = lambda *args: with_slopes(positions, *args)
        return list(map(np.asarray, (xf.jit(f) if compiled else f)(*map(xf.numpy.asarray, args))))

    def slope_or_nan(position):
        try:
            return run([position])[1]
        except (NotImplementedError, ValueError):
            return np.full(args[0].shape, np.nan)

    try:
        return run(case.smooth if case.slopes else [])
    except (NotImplementedError, ValueError):
        return [*run([]), *map(slope_or_nan, case.smooth)]


def _error(got, want, info):
    """The relative error, or None if the dtype has no normal number for the result."""
    size = max(abs(want.real), abs(want.imag))
    if want != want or not float(info.tiny) * 1.001 <= size <= float(info.max) * 0.999:
        return None
    error = abs(np.complex128(got) / size - want / size) / abs(want / size)
    return error if error == error else np.inf


def sweep(xf, case, references, dtype, count, compiled):
    """How many results were compared and how many had no reference, and the misses."""
    args, info, bound = case.points(dtype, count), np.finfo(dtype), BOUNDS[dtype]
    with xf.enable_x64(dtype == "float64"):
        results = _results(xf, case, args, compiled)
    assert all(y.dtype.itemsize in (info.bits // 8, info.bits // 4) for y in results), case.name
    names = ["value", *[f"slope {i}" for i in case.smooth]]
    tally, misses = collections.Counter(), []
    for row, point in enumerate(zip(*[x.tolist() for x in args])):
        wanted = references.quick(point)
        if wanted is None:
            tally["unknown"] += len(results)
            continue
        for i, (name, result, want) in enumerate(zip(names, results, wanted)):
            got = complex(result[row])
            with np.errstate(all="ignore"):
                error = _error(got, want, info)
                tally["compared"] += error is not None
                if error is None or error < bound:
                    continue
                if (careful := references.careful(point)) is None:
                    tally.update(compared=-1, unknown=1)
                    continue
                want, condition = careful[0][i], careful[1][i]
                error = _error(got, want, info)
            if error is not None and error >= bound and condition <= WELL_CONDITIONED:
                misses.append(Miss(name, point, got, want, condition, error))
    return tally, misses
