"""`lax.composite`: an operation that a compiler may know by name."""

import functools
import operator
import re
from collections.abc import Callable, Mapping

import numpy as np

from xlafront._src.api.trees import check_callable, flatten_operands, stage_tree
from xlafront._src.backend.annotations import quoted
from xlafront._src.backend.emit import dense
from xlafront._src.base.generics import R
from xlafront._src.control.call import bind_call
from xlafront._src.control.marked_calls import composite_p
from xlafront._src.core.boundary import boundary
from xlafront._src.values import dtypes
from xlafront._src.values.array import ConcreteArray
from xlafront._src.values.types import ShapedArray


def _attribute(value: object, where: str) -> str:
    """A Python value as an MLIR attribute."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, int | float | np.integer | np.floating):
        number = np.asarray(value)
        bits = hex(
            number.view(f"u{number.itemsize}")
        )  # So that NaNs and infinities can be spelled.
        return f"{bits if number.dtype.kind == 'f' else number} : {dtypes.MLIR_NAMES[number.dtype]}"
    if isinstance(value, np.ndarray | np.generic | ConcreteArray):
        array = np.asarray(value)
        return f"{dense(array)} : {ShapedArray(array.shape, array.dtype).mlir}"
    if isinstance(value, np.dtype):
        return dtypes.MLIR_NAMES[dtypes.as_dtype(value)]
    if isinstance(value, tuple | list):
        return f"[{', '.join(_attribute(item, where) for item in value)}]"
    if isinstance(value, Mapping):
        given = [(str(key), item) for key, item in value.items() if item is not None]
        entries = [f"{quoted(key)} = {_attribute(x, f'{where}, {key}')}" for key, x in given]
        return f"{{{', '.join(entries)}}}"
    raise TypeError(
        f"In {where} is {value!r:.60}, which cannot be an attribute. Keywords take numbers, "
        "strings, dtypes, known arrays, and lists and dicts of those. Pass operands by position."
    )


def composite(decomposition: Callable[..., R], name: str, version: int = 0) -> Callable[..., R]:
    """Make a function one named operation in StableHLO, which a compiler may replace as a whole.

    Derivatives and `vmap` work on the decomposition, and lose the name. To keep it in the forward
    pass, wrap the result in `custom_jvp` or `custom_vjp`.

    Args:
        decomposition: what the operation computes. Its positional arguments are the operands. Its
            keyword arguments are static, and become the attributes, unless they are None.
        name: with a namespace, as in "my.softmax".
        version: of the operation's meaning.

    Returns:
        A function like `decomposition`.

    Example:
        >>> scaled = xf.lax.composite(lambda x, *, by: x * by, "my.scaled")
        >>> text = xf.jit(lambda x: scaled(x, by=2)).lower(1.0).as_text()
        >>> 'stablehlo.composite "my.scaled"' in text
        True
    """
    check_callable(decomposition, "composite")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*(\.[\w$]+)+", name, re.ASCII):
        raise ValueError(f'A composite needs a name with a namespace, like "my.op"; got {name!r}.')

    @functools.wraps(decomposition)
    @boundary
    def operation(*args: object, **kwargs: object) -> R:
        attributes = _attribute(kwargs, f"the composite {name}")
        operands, in_tree = flatten_operands(args, f"In {name}, args")
        fun, avals = functools.partial(decomposition, **kwargs), [x.aval for x in operands]
        body, out_tree = stage_tree(fun, in_tree, avals, "composite")
        params = {"name": name, "version": operator.index(version), "attributes": attributes}
        return out_tree.unflatten(bind_call(composite_p, body, operands, params))

    return operation
