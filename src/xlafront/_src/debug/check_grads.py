"""Checking derivatives against finite differences."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xlafront._src.api.derivatives.autodiff import jvp, vjp
from xlafront._src.values import dtypes, tree
from xlafront._src.values.convert import as_array, typeof
from xlafront._src.values.dtypes import DType, DTypeLike

Function = Callable[..., Any]
Tolerance = float | Mapping[DTypeLike, float] | None
_TOLERANCES = {"float16": 1e-2, "float32": 2e-3, "float64": 1e-5}


def _noise(rng: np.random.RandomState, values: Any) -> Any:
    """Random tangents for a pytree."""

    def like(x: Any) -> np.ndarray:
        aval = typeof(x)
        if aval.kind not in "fc":
            return np.zeros(aval.shape, dtypes.float0)
        noise = rng.standard_normal(aval.shape)
        return np.asarray(
            noise + 1j * rng.standard_normal(aval.shape) if aval.kind == "c" else noise, aval.dtype
        )

    return tree.tree_map(like, values)


def _inexact_leaves(values: Any) -> list[np.ndarray]:
    return [np.asarray(as_array(x)) for x in tree.leaves(values) if typeof(x).kind in "fc"]


def _wide(x: np.ndarray) -> np.ndarray:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def _pairing(xs: Sequence[np.ndarray], ys: Sequence[np.ndarray]) -> np.ndarray:
    """Cotangents act on tangents without conjugation."""
    return np.asarray(sum(np.sum(_wide(x) * y).real for x, y in zip(xs, ys, strict=True)))


def _tolerance(given: Tolerance, dtype: DType) -> float:
    default = _TOLERANCES.get(dtypes.to_real(dtype).name, 1e-1)
    if isinstance(given, Mapping):
        return next((value for key, value in given.items() if np.dtype(key) == dtype), default)
    return default if given is None else given


@dataclasses.dataclass
class _Check:
    modes: Sequence[str]
    atol: Tolerance
    rtol: Tolerance
    step: float
    jvp: Function
    vjp: Function

    def compare(self, got: np.ndarray, want: np.ndarray, sources: Any, what: str) -> None:
        """The tolerance is that of the coarsest of `sources`. It grows with the size."""
        found = [x.dtype for x in _inexact_leaves(sources)]
        atol = max((_tolerance(self.atol, dtype) for dtype in found), default=0)
        rtol = max((_tolerance(self.rtol, dtype) for dtype in found), default=0)
        np.testing.assert_allclose(
            _wide(got), _wide(want), rtol * got.size, atol * got.size, err_msg=what
        )

    def slopes(self, f: Function, args: Any, direction: Any) -> list[np.ndarray]:
        def at(step: float) -> list[np.ndarray]:
            move = lambda x, t: x if t.dtype == dtypes.float0 else as_array(x) + step * as_array(t)
            return [_wide(y) for y in _inexact_leaves(f(*tree.tree_map(move, args, direction)))]

        pairs = zip(at(self.step), at(-self.step), strict=True)
        return [(ahead - behind) / (2 * self.step) for ahead, behind in pairs]

    def run(self, f: Function, args: tuple[Any, ...], order: int, context: str) -> None:
        rng = np.random.RandomState(0)
        direction, want = _noise(rng, args), f(*args)
        slopes, cotangent = self.slopes(f, args, direction), _noise(rng, want)
        for mode in self.modes:
            what = f"{'JVP' if mode == 'fwd' else 'VJP'}{context}"
            if mode == "fwd":
                derivative: Function = lambda xs, ts: self.jvp(f, xs, ts)
                value, tangent = derivative(args, direction)
                for got, slope in zip(_inexact_leaves(tangent), slopes, strict=True):
                    self.compare(got, slope, [args, got], f"{what} tangent")
                inputs: tuple[Any, ...] = (args, direction)
            else:
                value, pull = self.vjp(f, *args)
                got = _pairing(_inexact_leaves(pull(cotangent)), _inexact_leaves(direction))
                expected = _pairing(_inexact_leaves(cotangent), slopes)
                self.compare(got, expected, [args, want], f"{what} cotangent projection")
                derivative, inputs = lambda *xs: vjp(f, *xs)[1](cotangent), args
            for x, y in zip(_inexact_leaves(value), _inexact_leaves(want), strict=True):
                self.compare(x, y, y, f"{what} primal")
            if order > 1:
                self.run(derivative, inputs, order - 1, f" of {what}")


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: Tolerance = None,
    rtol: Tolerance = None,
    eps: float | None = None,
) -> None:
    """Raise `AssertionError` if the derivatives of `f` at `args` differ from finite differences.

    Every combination of `modes` is checked up to `order`, along one random direction, with steps
    of `eps`. Finite differences are coarse in float32, so prefer 64-bit types. A tolerance is a
    number, or a dict from dtypes to numbers.
    """
    modes = (modes,) if isinstance(modes, str) else tuple(modes)
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(
            f"check_grads needs order >= 1 and modes 'fwd' or 'rev', got {order} and {modes}."
        )
    _Check(modes, atol, rtol, eps or 1e-4, jvp, vjp).run(f, tuple(args), order, "")


def check_jvp(
    f: Function,
    f_jvp: Function,
    args: Sequence[Any],
    atol: Tolerance = None,
    rtol: Tolerance = None,
    eps: float = 1e-4,
    err_msg: str = "",
) -> None:
    """`check_grads` for a forward derivative of your own, `f_jvp(args, tangents)`.

    Args:
        f, args, atol, rtol, eps: as for `check_grads`.
        f_jvp: returns the result and its tangent, as `jvp` does.
        err_msg: is added to the message of a failure.
    """
    check = _Check(["fwd"], atol, rtol, eps, lambda _, *rest: f_jvp(*rest), vjp)
    check.run(f, tuple(args), 1, f" {err_msg}".rstrip())


def check_vjp(
    f: Function,
    f_vjp: Function,
    args: Sequence[Any],
    atol: Tolerance = None,
    rtol: Tolerance = None,
    eps: float = 1e-4,
    err_msg: str = "",
) -> None:
    """`check_grads` for a reverse derivative of your own, `f_vjp(*args)`.

    Args:
        f, args, atol, rtol, eps: as for `check_grads`.
        f_vjp: returns the result and its pullback, as `vjp` does.
        err_msg: is added to the message of a failure.
    """
    check = _Check(["rev"], atol, rtol, eps, jvp, lambda _, *rest: f_vjp(*rest))
    check.run(f, tuple(args), 1, f" {err_msg}".rstrip())
