"""The `checkify` transformation.

It interprets the function with each check as a masked write to refs, which hold the number of the
first check that failed and the values for its message. Refs already pass through every loop, branch
and `vmap`. Their final contents are the `Error`.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from xlafront._src.api.arguments import wraps
from xlafront._src.api.trees import check_callable, stage_tree
from xlafront._src.base.config import local, override
from xlafront._src.base.generics import P, R
from xlafront._src.base.lists import cut
from xlafront._src.base.source import Source, within
from xlafront._src.base.strictness import as_rule
from xlafront._src.control.call import jit_p
from xlafront._src.control.custom_rule import custom_call_p
from xlafront._src.control.custom_vmap import custom_vmap_p
from xlafront._src.control.shard_map import bind_manual, shard_map_p
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Eqn, Jaxpr
from xlafront._src.core.primitive import Holds
from xlafront._src.core.stage import stage_with
from xlafront._src.core.trace import under
from xlafront._src.extend.checkify import automatic
from xlafront._src.extend.checkify.automatic import Failure
from xlafront._src.extend.checkify.errors import (
    PASSED,
    Error,
    ErrorCategory,
    FailedCheckError,
    NaNError,
    all_checks,
    user_checks,
)
from xlafront._src.extend.interpreter import Interpreter
from xlafront._src.extend.jaxprs import eval_eqn, walk
from xlafront._src.ops.effects.callbacks import Check, check_p
from xlafront._src.ops.effects.refs import freeze_p, get_p, new_ref_p, set_p
from xlafront._src.ops.parallel.variance import vary
from xlafront._src.ops.pointwise.elementwise import convert, select, stop_gradient_p
from xlafront._src.ops.shape.broadcasting import broadcast_to, filled
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.transforms.replay import silenced
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import literal
from xlafront._src.values.types import Shape


def checkify(
    f: Callable[P, R], errors: Collection[ErrorCategory] = user_checks
) -> Callable[P, tuple[Error, R]]:
    """Make a function that returns its first failed check as a value, instead of raising.

    Args:
        f: returns a pytree of arrays. Its arguments may be anything.
        errors: the categories to check, a union of `user_checks`, `nan_checks`, `div_checks` and
            `index_checks`. Any `check` of another category is dropped.

    Returns:
        A function with the arguments of `f`, which returns `(error, result)`. It runs to its end
        whatever fails, and every transformation applies to it.

    Example:
        >>> from xlafront.experimental import checkify
        >>> def root(x):
        ...     checkify.check(x >= 0, "{} is negative", x)
        ...     return xnp.sqrt(x)
        >>> error, _ = xf.jit(checkify.checkify(root))(-4.0)
        >>> print(error.get())
        -4.0 is negative (`check` failed)
    """
    check_callable(f, "checkify")
    if not isinstance(errors, Collection) or not all_checks.issuperset(errors):
        raise TypeError(f"errors must be a union of sets such as user_checks, got {errors!r}.")
    is_automatic = not user_checks.issuperset(errors)

    @wraps(f)
    @boundary
    def checked(*args: P.args, **kwargs: P.kwargs) -> tuple[Error, R]:
        call = wraps(f)(lambda: f(*args, **kwargs))
        with override(checks_operations=is_automatic or local.settings.checks_operations):
            (jaxpr, consts), out_tree = stage_tree(call, tree.structure(()), [], "checkify")
        error, results = _run_checked(jaxpr, consts, frozenset(errors), None)
        return error, out_tree.unflatten(results)

    return checked


@as_rule
def _run_checked(
    jaxpr: Jaxpr, args: Sequence[Any], enabled: frozenset[type], source: Source | None
) -> tuple[Error, list[Array]]:
    variables = [*jaxpr.invars, *(var for eqn in jaxpr.eqns for var in eqn.outvars)]
    record = _Record(frozenset().union(*(var.aval.vma for var in variables)))
    results = _Checker(record, enabled, source).eval(jaxpr, *args)
    return record.frozen(), results


class _Record:
    """The first failure so far. Under `shard_map`, it may differ along the mesh axes `vma`."""

    def __init__(self, vma: frozenset[Hashable]) -> None:
        self.home, self.vma = local.trace, vma
        self.checks: list[Check] = []
        self.values: list[list[Any]] = []
        self.code = new_ref_p.bind(vary(literal(PASSED, dtypes.int32), vma))

    def add(self, check: Check, failed: Array, values: Sequence[Array] = ()) -> None:
        values = [_without_derivative(convert(x, x.dtype)) for x in values]
        with under(self.home):  # The refs must outlive the loop or branch that is being traced.
            refs = [new_ref_p.bind(vary(filled(x.aval, 0), self.vma)) for x in values]
        code = get_p.bind(self.code)
        is_first = failed & (code == PASSED)
        set_p.bind(self.code, select(is_first, literal(len(self.checks), dtypes.int32), code))
        for ref, x in zip(refs, values, strict=True):
            set_p.bind(ref, select(is_first, x, get_p.bind(ref)))
        self.checks.append(check)
        self.values.append(refs)

    def frozen(self) -> Error:
        values = [[freeze_p.bind(ref) for ref in refs] for refs in self.values]
        return Error(self.checks, freeze_p.bind(self.code), values)


def _without_derivative(x: Array) -> Array:
    return stop_gradient_p.bind(x) if x.aval.kind in "fc" else x


def _in_first_lane(check: Check, failed: Array, values: Sequence[Array], lanes: Shape) -> Failure:
    """One failure from those of many lanes. An array's lane axes may have size one."""
    if not lanes:
        return Failure(check, failed, values)
    if 0 in lanes:
        return Failure(check, failed.any(), [x.sum(range(len(lanes)), x.dtype) for x in values])
    failed = broadcast_to(failed, lanes).ravel()
    first, picked = failed.argmax(), []
    for x in values:
        shape = x.shape[len(lanes) :]
        picked.append(broadcast_to(x, (*lanes, *shape)).reshape(failed.size, *shape)[first])
    return Failure(check, failed.any(), picked)


def _is_library_call(eqn: Eqn) -> bool:
    """Library functions clamp indices and discard NaNs on purpose, so only their results count."""
    return eqn.primitive is jit_p and not any(
        inner.source is not None and inner.source[0] for inner in walk(eqn.params["jaxpr"])
    )


class _Checker(Interpreter):
    def __init__(self, record: _Record, enabled: frozenset[type], source: Source | None) -> None:
        self.record, self.enabled = record, enabled
        self.source = source  # Of the equation being applied, and so around those nested in it.

    def apply(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        outer = self.source
        self.source = source = within(outer, eqn.source)
        try:
            if eqn.primitive is check_p:
                return self._check(eqn, values)
            if self._looks_inside(eqn):
                return self._bodies(eqn, values)
            for failure in automatic.operand_failures(eqn, values, self.enabled, source):
                self.record.add(*failure)
            results = eval_eqn(eqn, *values)
            if NaNError in self.enabled and automatic.computes_numbers(eqn):
                name = eqn.params["name"] if eqn.primitive is jit_p else eqn.primitive.name
                for failure in automatic.nan_failures(name, results, source):
                    self.record.add(*failure)
            return results
        finally:
            self.source = outer

    def _check(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        check = eqn.params["callback"]
        if (check.category or FailedCheckError) in self.enabled:
            self.record.add(*_in_first_lane(check, values[0], values[1:], eqn.params["lanes"]))
        elif check.category is None:  # A `debug.check` is never dropped.
            eval_eqn(eqn, *values)
        return []

    def _looks_inside(self, eqn: Eqn) -> bool:
        if any(check_p in body.primitives for body in eqn.bodies):
            return True
        is_one_operation = eqn.primitive.holds in (None, Holds.SCALAR_FUNCTION, Holds.DEFINITION)
        return bool(self.enabled - user_checks) and not (is_one_operation or _is_library_call(eqn))

    def _bodies(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        if eqn.primitive is shard_map_p:
            return self._shard_map(values, **eqn.params)
        if eqn.primitive not in (custom_call_p, custom_vmap_p):
            return super().apply(eqn, values)
        # A user's rule may run in place of the body, and knows nothing of the record. So the call
        # stays, without its checks, and a silent copy of its body finds the failure.
        jaxpr, name = eqn.params["jaxpr"], eqn.params["name"]

        def failure_only(*args: Any) -> tuple[list[Any], Any]:
            run = lambda: _run_checked(jaxpr, args, self.enabled, self.source)[0]
            return tree.flatten(with_cells(run, [], [])[0])

        copy, error_tree = stage_with(failure_only, jaxpr.in_avals)
        leaves = silenced(copy, f"Under checkify, {name}")(*map(_without_derivative, values))
        self._add_error(error_tree.unflatten(leaves))
        return _Unchecked(jaxpr, self.enabled).apply(eqn, values)

    def _shard_map(
        self, values: list[Any], jaxpr: Jaxpr, region: Any, in_layouts: Any, out_layouts: Any
    ) -> list[Any]:
        def per_device(*blocks: Any) -> tuple[list[Any], Any]:
            error, results = _run_checked(jaxpr, blocks, self.enabled, self.source)
            leaves, error_tree = tree.flatten(error)
            return [*results, *leaves], error_tree

        with region.scope():
            body, error_tree = stage_with(per_device, jaxpr.in_avals)
        layouts = [*out_layouts, *map(region.stacking, body.out_avals[len(out_layouts) :])]
        found = bind_manual(region, body, values, in_layouts, layouts)
        results, leaves = cut(found, len(out_layouts))
        self._add_error(error_tree.unflatten(leaves))
        return results

    def _add_error(self, error: Error) -> None:
        code = error._code
        for number, (check, values) in enumerate(zip(error._checks, error._values, strict=True)):
            self.record.add(*_in_first_lane(check, code == number, values, code.shape))


class _Unchecked(Interpreter):
    """Drops the checks of a function's body, also where its rules call the function again.

    A check that only a rule makes is not recorded anywhere, so it stays, and raises.
    """

    def __init__(self, body: Jaxpr, enabled: frozenset[type]) -> None:
        checks = [eqn.params["callback"] for eqn in walk(body) if eqn.primitive is check_p]
        self.places = {
            check.source[:2] for check in checks if check.category or FailedCheckError in enabled
        }

    def apply(self, eqn: Eqn, values: list[Any]) -> list[Any]:
        if eqn.primitive is check_p and eqn.params["callback"].source[:2] in self.places:
            return []
        if any(check_p in body.primitives for body in eqn.bodies):
            return super().apply(eqn, values)
        return eval_eqn(eqn, *values)
