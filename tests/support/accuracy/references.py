"""Values, slopes and condition numbers from mpmath, kept on disk since they are costly."""

import contextlib
import math
import pickle
import signal
from pathlib import Path

from mpmath import mp
from mpmath.libmp import NoConvergence

_STEP_BITS, _NUDGE_BITS = 64, 30
_MOST_SECONDS = 0.1  # Of the processor, for one point. mpmath is slow for some huge parameters.
_GAVE_UP = (TimeoutError, NoConvergence, ArithmeticError, ValueError, MemoryError, TypeError)


@contextlib.contextmanager
def _time_limit(seconds):
    def stop(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _exact(x):
    """mpmath has no signed zero, so a point on an axis moves a little to its side."""
    if not isinstance(x, complex):
        return mp.mpf(x)
    hair = mp.ldexp(min(abs(mp.mpc(x)), 1), -90)
    return mp.mpc(*[part or math.copysign(1, part) * hair for part in (x.real, x.imag)])


def _nudged(args, position, bits):
    """A complex number moves along its ray, and so crosses no cut. No step is a whole period."""
    return [
        x * (1 + mp.ldexp(mp.pi / 3, -bits)) if i == position else x for i, x in enumerate(args)
    ]


def _results(case, args, step_bits=_STEP_BITS):
    """The value and the slopes. A slope is a difference quotient, with the digits that it needs."""
    value = case.reference(*args)
    results = [value]
    for position in case.smooth if case.slopes else []:
        moved = _nudged(args, position, step_bits)
        change = case.reference(*moved) - value
        if abs(change) < mp.ldexp(abs(value), 70 - mp.prec):
            with mp.extraprec(1100):
                change = case.reference(*moved) - case.reference(*args)
                change *= abs(change) > mp.ldexp(abs(value), 70 - mp.prec)
        results.append(change / (moved[position] - args[position]) if args[position] else mp.nan)
    return results


def _bits(point):
    """Enough for a reference's terms to cancel, which are about as large as its arguments."""
    parts = [part for x in point for part in (x.real, x.imag)]
    return max(abs(math.frexp(part)[1]) for part in parts)


def _plain(results, point):
    """A complex result of real arguments means that they lie outside the domain."""
    is_real = not any(isinstance(x, complex) for x in point)
    return [complex(math.nan) if is_real and mp.im(y) else complex(y) for y in results]


def _quick(case, point):
    with mp.workprec(190 + _bits(point)):
        return _plain(_results(case, list(map(_exact, point))), point)


def _careful(case, point):
    """The results with many more digits, and the condition number of each."""
    with mp.workprec(320 + 3 * _bits(point)):
        args = list(map(_exact, point))
        # The step stays within a period, which may be one or another argument.
        sizes = [max(abs(x.real), abs(x.imag)) for x in point]
        step = _STEP_BITS + _bits([max(*sizes, 1)]) + _bits([min(*sizes, 1)]) * (len(point) > 1)
        results = _results(case, args, step)
        moved = [_results(case, _nudged(args, i, _NUDGE_BITS), step) for i in case.smooth]
        changes = [sum(abs(row[i] - y) for row in moved) for i, y in enumerate(results)]
        conditions = [
            mp.ldexp(d / abs(y), _NUDGE_BITS) if y else mp.inf for d, y in zip(changes, results)
        ]
        return _plain(results, point), list(map(float, conditions))


class References:
    """Those of one case. A point on which mpmath gives up has None."""

    def __init__(self, case, folder=None):
        self.case, self.known, self.path = case, {}, None
        if folder:
            self.path = Path(folder) / f"{case.name}.pickle"
            if self.path.exists():
                self.known = pickle.loads(self.path.read_bytes())

    def _get(self, method, point, seconds):
        key = method.__name__, repr(point)  # Equal zeros differ in their text.
        if key not in self.known:
            try:
                with _time_limit(seconds):
                    self.known[key] = method(self.case, point)
            except _GAVE_UP:
                self.known[key] = None
        return self.known[key]

    def quick(self, point):
        return self._get(_quick, point, _MOST_SECONDS)

    def careful(self, point):
        return self._get(_careful, point, 10 * _MOST_SECONDS)

    def save(self):
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(pickle.dumps(self.known))
