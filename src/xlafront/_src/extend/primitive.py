"""A library's own primitive: a traced function, with rules that replace the derived ones.

Each equation holds that function as a jaxpr, in the parameter `definition`, and so is typed,
evaluated and lowered like a call. A transformation without a rule of the library's inlines it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from xlafront._src.api.arguments import static_key
from xlafront._src.api.derivatives.custom_function import shown_to_rule, taken_from_rule
from xlafront._src.api.trees import as_operands, check_callable
from xlafront._src.base.caches import Cache
from xlafront._src.base.config import local
from xlafront._src.base.source import located
from xlafront._src.base.strictness import called_back
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.control.each_lane import each_lane, only_where
from xlafront._src.core import primitive as core
from xlafront._src.core.check import check_operands
from xlafront._src.core.effects import PURE, Effect
from xlafront._src.core.jaxpr import Jaxpr, jaxprs_in
from xlafront._src.core.primitive import Params, Rule, UndefinedPrimal
from xlafront._src.core.stage import Closure, stage
from xlafront._src.core.trace import Origin, under
from xlafront._src.ops.shape.creation import constant_p
from xlafront._src.transforms.batch import Axis, Dims, axis_aware, batch_flat
from xlafront._src.transforms.discharge import has_state, with_cells
from xlafront._src.transforms.guard import guarded, needs_guard
from xlafront._src.transforms.jvp import jvp_flat, zero_for
from xlafront._src.transforms.split import Router
from xlafront._src.values import tree
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.types import ShapedArray, ShapeDtypeStruct, as_axis, with_axis


class Primitive(core.Primitive):
    """An operation that stays one equation in a jaxpr. Call it as `op(*arrays, **params)`.

    Parameters are hashable, and may be jaxprs from `trace`. With `multiple_results`, each result,
    tangent, cotangent and result axis below is a list. A rule that is left out is derived.

    Args:
        name: it has a dot, as in "mylib.solve", so that it never meets a built-in one.
        definition: `(*arrays, **params)`, what it computes. It is traced once per signature.
        jvp: `(primals, tangents, **params) -> (result, tangent)`, linear in the tangents.
        transpose: `(cotangent, *operands, **params)`, a cotangent or None per operand. The
            operands in which the equation is linear arrive as `ShapeDtypeStruct`s.
        batch: `(operands, axes, **params) -> (result, axis)`. An axis of None is unbatched.
        effect: with one, no transformation drops, repeats, reorders or inlines the operation.
    """

    def __init__(
        self,
        name: str,
        definition: Callable[..., Any],
        *,
        multiple_results: bool = False,
        jvp: Rule | None = None,
        transpose: Rule | None = None,
        batch: Rule | None = None,
        effect: Effect | None = None,
    ) -> None:
        if not isinstance(name, str) or "." not in name:
            raise ValueError(f"A primitive's name needs a prefix, as in 'mylib.op', got {name!r}.")
        for function in (definition, *filter(None, (jvp, transpose, batch))):
            check_callable(function, f"The primitive {name}")
        if effect is not None and not isinstance(effect, Effect):
            raise TypeError(f"The effect of {name} must be an extend.Effect, got {effect!r}.")
        self._function, self._effect = called_back(definition), effect
        self._jvp_rule, self._transpose_rule, self._batch_rule = (
            rule and called_back(rule) for rule in (jvp, transpose, batch)
        )
        self._definitions: Cache[Any, Jaxpr] = Cache(256)
        own = PURE if effect is None else frozenset([effect])
        super().__init__(
            name,
            multiple_results=multiple_results,
            holds=core.Holds.DEFINITION,
            infer=self._types,
            effects=lambda *, definition, **_: definition.effects | own,
            lower=lambda ctx, out, /, *xs, definition, **_: self.packed(ctx.inline(definition, xs)),
            expand=lambda *xs, definition, **_: self.packed(Closure(definition)(*xs)),
            jvp=self._jvp if jvp or effect else None,
            transpose=self._transpose if transpose else None,
            on_batch=axis_aware(lambda: self, self._batch),
            split=self._split,
            guard=self._guard,
        )

    def bind(self, /, *args: Any, **params: Any) -> Any:
        """Apply it. An equation's own `params` will do, whatever the new operands' types."""
        if not isinstance(params.pop("definition", Jaxpr((), (), ())), Jaxpr):
            raise TypeError(f"{self} cannot have a parameter called definition. Rename it.")
        operands = as_operands(args, lambda i: f"Operand {i} of {self}")
        params["definition"] = self._defined([x.aval for x in operands], params)
        if any(x.aval.kind == "r" for x in operands) or has_state(*jaxprs_in(params)):
            # An equation with a body may not touch a ref, so the definition is inlined instead.
            if self._effect is not None:
                raise TypeError(f"{self} has an effect of its own, so it cannot use a Ref.")
            return self.packed(self._inlined(operands, params))
        return local.trace.process(self, operands, params)

    __call__ = bind

    def _defined(self, avals: Sequence[ShapedArray], params: Params) -> Jaxpr:
        for name, value in params.items():
            if any(jaxpr.constvars for jaxpr in jaxprs_in({name: value})):
                raise TypeError(
                    f"The parameter {name} of {self} is a jaxpr that holds arrays. Make it with "
                    "extend.trace, and pass its consts as operands."
                )
            try:
                hash(value)
            except TypeError:
                raise TypeError(
                    f"The parameter {name} of {self} is a {type(value).__name__}, which is not "
                    "hashable. Pass arrays by position, and use tuples for lists."
                ) from None
        key = (local.settings, *avals, *sorted((k, static_key(x)) for k, x in params.items()))
        if (found := self._definitions.get(key)) is not None:
            return found
        call = lambda *xs: self._arrays(self._function(*xs, **params), "definition")
        flat = lambda *xs: with_cells(lambda: call(*xs), [], [])[0]
        with located(None, scope=""):
            # The jaxpr is cached for other callers, so it gets no line or scope from this one.
            jaxpr, consts = stage(flat, avals, Origin("the definition", self.name))
        if not all(isinstance(x, ConcreteArray) for x in consts):
            raise TypeError(
                f"The definition of {self} closes over a traced value or a Ref. Pass it as an "
                "operand."
            )
        if consts:
            # As an operand, a table that the definition closes over would be shown to the rules.
            embed = lambda x: constant_p.bind(data=x._known().tobytes(), aval=x.aval)
            jaxpr = stage(lambda *xs: Closure(jaxpr)(*map(embed, consts), *xs), avals).jaxpr
        return self._definitions.put(key, jaxpr)

    def _listed(self, result: Any, rule: str, count: int | None = None) -> list[Any]:
        if not self.multiple_results:
            return [result]
        if result is None and not count:
            return []
        if not isinstance(result, (list, tuple)) or count not in (None, len(result)):
            raise TypeError(
                f"{self} has multiple_results, so its {rule} must give a list with one item per "
                f"result, not {result!r:.80}."
            )
        return list(result)

    def _arrays(self, result: Any, rule: str, avals: Sequence[Any] | None = None) -> list[Any]:
        advice = "" if self.multiple_results else " For several or none, set multiple_results."
        listed = self._listed(result, rule, None if avals is None else len(avals))
        arrays = as_operands(listed, lambda i: f"A result of the {rule} of {self}", advice, False)
        for x, aval in zip(arrays, avals or (), strict=False):
            if not aval.matches(x.aval):
                raise TypeError(f"The {rule} of {self} returned {x.aval}, where {aval} is due.")
        return arrays

    def _pair(self, result: Any, rule: str, second: str) -> Any:
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"The {rule} of {self} must return (result, {second}): {result!r:.80}")
        return result

    def _types(self, /, *avals: ShapedArray, definition: Jaxpr, **_: Any) -> Any:
        check_operands(self.name, definition.in_avals, avals)
        return self.packed(definition.out_avals)

    def _flat(self, params: Params) -> Callable[..., list[Any]]:
        return lambda *xs: self._listed(self.bind(*xs, **params), "definition")

    def _inlined(self, args: Sequence[Any], params: Params) -> list[Any]:
        """The definition in place of the operation, with the derivative rules still attached."""
        body = Closure(params["definition"])
        if self._jvp_rule is None and self._transpose_rule is None:
            return body(*args)
        rule: Any = functools.partial(self._flat_jvp, params=params)
        backward = None
        if self._transpose_rule is not None:
            backward = lambda cts, xs: self._transpose(self.packed(cts), *xs, **params)
        return bind_custom(body, rule, args, [], self.name, backward)

    def _flat_jvp(self, primals: Any, tangents: Any, params: Params) -> tuple[Any, Any]:
        avals = params["definition"].out_avals
        if self._jvp_rule is not None:
            shown = tuple(shown_to_rule(t, False) for t in tangents)
            pair = self._jvp_rule(tuple(primals), shown, **_own(params))
            result, tangent = self._pair(pair, "jvp rule", "tangent")
            describe = lambda: f"A tangent from the jvp rule of {self}"
            pairs = zip(self._listed(tangent, "jvp rule", len(avals)), avals, strict=True)
            checked = [taken_from_rule(t, aval, describe) for t, aval in pairs]
            return self._arrays(result, "jvp rule", avals), checked
        if self._effect is None:
            return jvp_flat(Closure(params["definition"]), primals, tangents)
        if any(aval.kind in "fc" for aval in avals):
            raise NotImplementedError(
                f"{self} has an effect and a floating-point result, so it needs a jvp rule."
            )
        results = self._flat(params)(*primals)
        return results, list(map(zero_for, results))

    def _jvp(self, primals: Any, tangents: Any, /, **params: Any) -> Any:
        return tuple(map(self.packed, self._flat_jvp(primals, tangents, params)))

    def _split(self, router: Router, args: Sequence[Any], params: Params) -> Any:
        if router.hoisting or self._transpose_rule or self._effect:
            return router.append(self, args, params)
        with under(router):
            return self.packed(Closure(params["definition"])(*args))

    def _transpose(self, ct: Any, /, *args: Any, **params: Any) -> list[Any]:
        assert self._transpose_rule is not None
        linear = lambda x: type(x) is UndefinedPrimal
        shown = [ShapeDtypeStruct(x.aval.shape, x.aval.dtype) if linear(x) else x for x in args]
        ct = tree.tree_map(lambda x: shown_to_rule(x, False), ct)
        found = self._transpose_rule(ct, *shown, **_own(params))
        describe = lambda: f"A cotangent from the transpose rule of {self}"
        if not isinstance(found, (list, tuple)) or len(found) != len(args):
            raise TypeError(
                f"The transpose rule of {self} must return a list of {len(args)}, with a "
                f"cotangent or None per operand, not {found!r:.80}."
            )
        pairs = zip(found, args, strict=True)
        return [taken_from_rule(t, x.aval, describe) if linear(x) else None for t, x in pairs]

    def _batch(self, axis: Axis, args: Sequence[Any], dims: Dims, /, **params: Any) -> Any:
        avals = params["definition"].out_avals
        communicates = axis.name in params["definition"].named_axes
        out_dims: Sequence[Any]
        if self._batch_rule is not None and not communicates:
            pair = self._batch_rule(tuple(args), dims, **_own(params))
            result, dim = self._pair(pair, "batch rule", "axis")
            pairs = list(zip(self._listed(dim, "batch rule", len(avals)), avals, strict=True))
            out_dims = [None if d is None else as_axis(d, x.ndim + 1) for d, x in pairs]
            placed = zip(out_dims, avals, strict=True)
            due = [x if d is None else with_axis(x, d, axis.size) for d, x in placed]
            results = self._arrays(result, "batch rule", due)
        elif self._effect is None:
            results, out_dims = batch_flat(lambda *xs: self._inlined(xs, params), axis, args, dims)
        elif communicates:
            raise NotImplementedError(f"{self} has an effect, so its lanes cannot communicate.")
        else:
            results, out_dims = each_lane(self._flat(params), args, dims)
        return self.packed(results), self.packed(out_dims)

    def _guard(self, mask: Any, args: Sequence[Any], params: Params) -> Any:
        if self._effect is not None:
            return self.packed(only_where(mask, self._flat(params), args))
        if needs_guard(params["definition"]):
            return self.packed(guarded(mask, self._inlined, args, params))
        return local.trace.process(self, args, params)


def _own(params: Params) -> Params:
    return {name: value for name, value in params.items() if name != "definition"}
