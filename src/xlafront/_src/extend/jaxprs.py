"""Making, walking and evaluating jaxprs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xlafront._src.api.trees import FlatFunction, argument_names, as_operands, check_callable
from xlafront._src.base.source import function_name
from xlafront._src.core import stage as staging
from xlafront._src.core.jaxpr import Eqn, Jaxpr, jaxprs_in
from xlafront._src.core.trace import Origin
from xlafront._src.transforms.dce import prune
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.values import tree
from xlafront._src.values.convert import PYTHON_SCALARS, scalar_like, typeof
from xlafront._src.values.dtypes import result_type


def trace(fun: Callable[..., Any], /, *args: Any) -> tuple[Jaxpr, list[Any], Any]:
    """Trace `fun(*args)`. Returns `(jaxpr, consts, out_tree)`.

    The jaxpr's inputs are `consts`, the arrays that `fun` closes over, and then the leaves of
    `args`, which may be `ShapeDtypeStruct`s. Its outputs are the leaves of the result. Dead code
    is dropped, and refs that `fun` creates become plain values.
    """
    check_callable(fun, "trace")
    leaves, in_tree = tree.flatten(args)
    flat, names = FlatFunction(fun, in_tree), lambda: argument_names(fun, in_tree)
    shaped = [0 if hasattr(x, "shape") and hasattr(x, "dtype") else x for x in leaves]
    as_operands(shaped, lambda i: f"The argument {names()[i]} of {function_name(fun)}")
    jaxpr, consts = prune(
        staging.stage(
            lambda *xs: with_cells(lambda: flat(*xs), [], [])[0],
            [typeof(x) for x in leaves],
            Origin("extend.trace", function_name(fun), names),
        )
    )
    return jaxpr, list(consts), flat.out_tree


def check_count(jaxpr: Jaxpr, args: Sequence[Any]) -> None:
    if not isinstance(jaxpr, Jaxpr):
        raise TypeError(f"Expected a Jaxpr, got {type(jaxpr).__name__}.")
    if len(args) != len(jaxpr.invars):
        raise TypeError(
            f"The jaxpr takes {len(jaxpr.invars)} inputs, got {len(args)}. Pass the consts from "
            "trace first, and then the leaves of the arguments."
        )


def with_constvars(jaxpr: Jaxpr) -> Jaxpr:
    """A jaxpr from `make_jaxpr`, with the values that it holds as its first inputs."""
    if not jaxpr.constvars:
        return jaxpr
    return Jaxpr([*jaxpr.constvars, *jaxpr.invars], jaxpr.outvars, jaxpr.eqns)


def eval_jaxpr(jaxpr: Jaxpr, /, *args: Any) -> list[Any]:
    """The outputs of a jaxpr. This is ordinary array code, so every transformation applies."""
    check_count(jaxpr, args)
    operands = as_operands(args, lambda i: f"Input {i} of the jaxpr")
    for position, (x, aval) in enumerate(zip(operands, jaxpr.in_avals, strict=True)):
        if not aval.matches(x.aval):
            raise TypeError(f"Input {position} of the jaxpr has type {aval}, but got {x.aval}.")
    return staging.eval_jaxpr(with_constvars(jaxpr), [*jaxpr.consts, *operands])


def eval_eqn(eqn: Eqn, /, *args: Any) -> list[Any]:
    """The results of one equation's operation, applied to other operands."""
    if len(args) != len(eqn.invars):
        raise TypeError(f"{eqn.primitive} takes {len(eqn.invars)} operands here, got {len(args)}.")
    adapts = lambda x, aval: type(x) in PYTHON_SCALARS and result_type(aval.dtype, x) == aval.dtype
    pairs = zip(args, [atom.aval for atom in eqn.invars], strict=True)
    typed = [scalar_like(aval, x) if adapts(x, aval) else x for x, aval in pairs]
    operands = as_operands(typed, lambda i: f"Operand {i} of {eqn.primitive}")
    result = eqn.primitive.bind(*operands, **eqn.params)
    return list(result) if eqn.primitive.multiple_results else [result]


def walk(jaxpr: Jaxpr) -> Iterator[Eqn]:
    """Every equation in program order, each followed by those of the jaxprs that it holds."""
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in(eqn.params):
            yield from walk(inner)
