"""Binding JAX's primitives that hold jaxprs: calls, control flow and custom rules."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xlafront import Inline, lax, shard_map
from xlafront._src.api.derivatives.custom_function import shown_to_rule, taken_from_rule
from xlafront._src.base.lists import cut
from xlafront._src.compat.jaxpr.built_in import BuiltIn
from xlafront._src.compat.jaxpr.records import Jaxpr, as_closure, jaxpr_as_fun
from xlafront._src.control.call import bind_call, call
from xlafront._src.control.checkpoint import checkpoint_p
from xlafront._src.control.custom_rule import bind_custom
from xlafront._src.core.primitive import Params, Zero
from xlafront._src.core.stage import stage
from xlafront._src.values.convert import as_operand
from xlafront._src.values.sharding import Sharding


@dataclasses.dataclass(frozen=True)
class Grouped:
    """A flat list in consecutive groups, as JAX describes the operands and results of `scan`."""

    vals: tuple[Any, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of_sizes(cls, *sizes: int) -> "Grouped":
        return cls((None,) * sum(sizes), sizes)

    def update(self, vals: Sequence[Any]) -> "Grouped":
        return Grouped(tuple(vals), self.sizes)

    def map(self, f: Callable[[Any], Any]) -> "Grouped":
        return self.update([f(x) for x in self.vals])

    def unpack(self) -> tuple["Grouped", ...]:
        groups = cut(self.vals, *self.sizes)[:-1]
        return tuple(Grouped(tuple(group), (1,) * len(group)) for group in groups)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.vals)

    def __len__(self) -> int:
        return len(self.vals)

    def __repr__(self) -> str:
        return repr(tuple(group.vals for group in self.unpack()))


class ScanParams(dict[str, Any]):
    """Also answers to the names that earlier releases of JAX had in place of `ft_in`."""

    def __missing__(self, name: str) -> Any:
        consts, carry, _ = map(len, self["ft_in"].unpack())
        linear = (False,) * len(self["ft_in"])
        return {"num_consts": consts, "num_carry": carry, "linear": linear}[name]


def _call(*args: Any, jaxpr: Jaxpr, name: str = "call", **placement: Any) -> list[Any]:
    for side in "in_shardings", "out_shardings":
        if any(isinstance(x, Sharding) for x in placement.get(side, ())):
            raise NotImplementedError(f"Under xlafront, jit_p takes no {side}. Use jax.jit.")
    operands = list(map(as_operand, args))
    return call(as_closure(jaxpr, [x.aval for x in operands]), operands, name)


def _remat(*args: Any, jaxpr: Jaxpr, **params: Any) -> list[Any]:
    operands = list(map(as_operand, args))
    body = as_closure(jaxpr, [x.aval for x in operands])
    return bind_call(checkpoint_p, body, operands, params)


def _scan(
    *args: Any, jaxpr: Jaxpr, length: int, reverse: bool, unroll: int = 1, **groups: Any
) -> list[Any]:
    sizes = ScanParams(groups)
    consts, carry, xs = cut(args, sizes["num_consts"], sizes["num_carry"])

    def step(now: list[Any], rows: list[Any]) -> tuple[list[Any], list[Any]]:
        after, ys = cut(jaxpr_as_fun(jaxpr)(*consts, *now, *rows), len(carry))
        return after, ys

    final, ys = lax.scan(step, carry, xs, length, reverse, unroll, **jaxpr.loop_options)
    return [*final, *ys]


def _while(
    *args: Any, cond_jaxpr: Jaxpr, cond_nconsts: int, body_jaxpr: Jaxpr, body_nconsts: int
) -> list[Any]:
    test_consts, consts, carry = cut(args, cond_nconsts, body_nconsts)
    test = lambda now: jaxpr_as_fun(cond_jaxpr)(*test_consts, *now)[0]
    step = lambda now: jaxpr_as_fun(body_jaxpr)(*consts, *now)
    return lax.while_loop(test, step, carry, **body_jaxpr.loop_options)


def _cond(index: Any, *args: Any, branches: Sequence[Jaxpr]) -> list[Any]:
    return lax.switch(index, [functools.partial(jaxpr_as_fun(x), *args) for x in branches])


def _reduce(*args: Any, jaxpr: Jaxpr, dimensions: Sequence[int], computation: Any = None) -> Any:
    combine = lambda xs, ys: jaxpr_as_fun(jaxpr)(*xs, *ys)
    operands, initial = cut(args, len(args) // 2)
    return lax.reduce(operands, initial, combine, dimensions)


def _reduce_window(*args: Any, jaxpr: Jaxpr, consts: Sequence[Any], **window: Any) -> Any:
    combine = lambda xs, ys: jaxpr_as_fun(jaxpr)(*consts, *xs, *ys)
    operands, initial = cut(args, len(args) // 2)
    return lax.reduce_window(operands, initial, combine, **window)


def _shard_map(
    *args: Any, jaxpr: Jaxpr, out_specs: Any, newly_manual_axes: Any, **rest: Any
) -> Any:
    mapped = shard_map(out_specs=list(out_specs), axis_names=newly_manual_axes, **rest)
    return mapped(jaxpr_as_fun(jaxpr))(*args)


@dataclasses.dataclass(frozen=True)
class Subfunction:
    call_wrapped: Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class CustomRule:
    """The parameter `jvp_jaxpr_fun`. It keeps the `params` of our `custom_call` for `bind`."""

    params: Params
    view: Callable[[Any], Jaxpr]

    def call_wrapped(self, *in_zeros: bool) -> tuple[Jaxpr, Sequence[Any], list[bool]]:
        """The rule as a jaxpr of primals and tangents, its consts, and its zero tangents: none."""
        avals = self.params["jaxpr"].in_avals
        jaxpr, consts = stage(self.on_arrays, [*avals, *avals])
        return self.view(jaxpr), consts, [False] * len(self.params["jaxpr"].outvars)

    def on_arrays(self, *args: Any) -> list[Any]:
        primals, given = cut(list(map(as_operand, args)), len(args) // 2)
        tangents = [t if t.aval.kind in "fc" else Zero(t.aval) for t in given]
        outs, out_tangents = self.params["rule"](primals, tangents)
        return [*outs, *(as_operand(shown_to_rule(t, False)) for t in out_tangents)]

    def __repr__(self) -> str:
        return self.params["name"]


class _CustomCall(BuiltIn):
    """JAX passes the function and its rule to `bind` as `subfuns`. Here `params` will do too."""

    def get_bind_params(self, params: Params) -> Params:
        body, rule = params["call_jaxpr"], params["jvp_jaxpr_fun"]
        return params | {"subfuns": (Subfunction(jaxpr_as_fun(body)), Subfunction(rule.on_arrays))}


def _custom_call(
    *args: Any, subfuns: Any = None, call_jaxpr: Any = None, jvp_jaxpr_fun: Any = None, **_: object
) -> list[Any]:
    operands = list(map(as_operand, args))
    avals = [x.aval for x in operands]
    is_own = lambda jvp: jvp_jaxpr_fun and jvp.call_wrapped == jvp_jaxpr_fun.on_arrays
    if subfuns is None:
        body = as_closure(call_jaxpr, avals)
    else:
        body = stage(lambda *xs: list(map(as_operand, subfuns[0].call_wrapped(*xs))), avals)
    if subfuns is None or is_own(subfuns[1]):
        own = jvp_jaxpr_fun.params
        return bind_custom(body, own["rule"], operands, [], own["name"], own["backward"])

    def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        found = subfuns[1].call_wrapped(*primals, *(shown_to_rule(t, False) for t in tangents))
        outs, out_tangents = cut(found, len(found) // 2)
        outs, describe = list(map(as_operand, outs)), lambda: "A tangent from custom_jvp_call_p"
        pairs = zip(out_tangents, outs, strict=True)
        return outs, [taken_from_rule(t, x.aval, describe) for t, x in pairs]

    return bind_custom(body, rule, operands, [], "custom_jvp_call")


JIT_DEFAULTS: Params = {
    "ctx_mesh": None,
    "keep_unused": False,
    "inline": Inline.AUTO,
    "compiler_options_kvs": (),
}
JIT_PLACEMENT = "in_shardings", "out_shardings", "in_layouts", "out_layouts", "donated_invars"
_plain_call = lambda *args, call_jaxpr, **_: jaxpr_as_fun(call_jaxpr)(*args)
_holder = functools.partial(BuiltIn, multiple_results=True)

jit_p = _holder("jit", _call, unused=(*JIT_DEFAULTS, *JIT_PLACEMENT))
remat_p = _holder("remat2", _remat)
scan_p = _holder("scan", _scan)
while_p = _holder("while", _while)
cond_p = _holder("cond", _cond)
reduce_p = _holder("reduce", _reduce, unused=("computation",))
reduce_window_p = _holder("reduce_window", _reduce_window)
shard_map_p = _holder("shard_map", _shard_map)
call_p = closed_call_p = _holder("eval_jaxpr", _plain_call)
custom_jvp_call_p = _CustomCall("custom_jvp_call", _custom_call, multiple_results=True)
# A `custom_vjp` function is a `custom_jvp_call` too, so no view has this one.
custom_vjp_call_p = _CustomCall("custom_vjp_call", _custom_call, multiple_results=True)
