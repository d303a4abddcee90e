"""Einstein summation, as a sequence of general matrix products."""

import collections
import functools
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from xlafront._src.library.numpy.products import on_diagonal
from xlafront._src.library.numpy.promotion import promote, refuse_out
from xlafront._src.library.numpy.reduce.reductions import sum
from xlafront._src.ops.parallel.placement import place
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.products.dot import Dimensions, contract, dot_general
from xlafront._src.ops.products.precision import PrecisionLike, refuse_reduction_order
from xlafront._src.ops.shape.shapes import reshape, transpose
from xlafront._src.values import dtypes
from xlafront._src.values.array import Array
from xlafront._src.values.dtypes import DTypeLike
from xlafront._src.values.sizes.dims import typical
from xlafront._src.values.types import Shape

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_PRIVATE_USE = 0xE000  # The axes of an ellipsis get labels from here, which no user writes.


class _Tidy(NamedTuple):
    """What happens to one operand before a product: drop broadcast axes, take diagonals, sum."""

    shape: Shape
    diagonals: tuple[tuple[int, int], ...]
    summed: Shape


class _Product(NamedTuple):
    """Multiply the values at two positions, and append the result to the values."""

    left: int
    right: int
    dimensions: Dimensions


class _Schedule(NamedTuple):
    tidy: list[_Tidy | None]
    products: list[_Product]
    permutation: Shape | None


def _from_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The string form of `einsum(a, [0, 1], b, [1, 2], [0, 2])`. Labels may be any hashables."""
    sublists = [*arguments[1::2], *(arguments[-1:] if len(arguments) % 2 else [])]
    if len(arguments) < 2 or not all(isinstance(s, (list, tuple, range)) for s in sublists):
        raise ValueError("einsum takes a string and operands, or operands and lists of labels.")
    labels = sorted({label for sublist in sublists for label in sublist if label is not ...})
    letter = lambda i: _LETTERS[i] if i < len(_LETTERS) else chr(0x4E00 + i)
    names = {label: letter(i) for i, label in enumerate(labels)} | {...: "..."}
    terms = ["".join(names[label] for label in sublist) for sublist in sublists]
    count = len(arguments) // 2
    return "->".join([",".join(terms[:count]), *terms[count:]]), arguments[: 2 * count : 2]


def _parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[str], str]:
    """One label per axis of each operand, and of the result."""
    inputs, arrow, output = "".join(subscripts.split()).partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} operands, got {len(shapes)}.")
    named = [term.replace("...", "", 1) for term in (*terms, output)]
    if set("".join(named)) & set(".,->"):
        raise ValueError(f"einsum: cannot parse the subscripts {subscripts!r}.")
    spare = [len(shape) - len(labels) for shape, labels in zip(shapes, named, strict=False)]
    for term, shape, count in zip(terms, shapes, spare, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ValueError(f"einsum: the subscripts {term!r} do not fit shape {shape}.")
    dots = lambda count: "".join(chr(_PRIVATE_USE + i) for i in reversed(range(count)))
    uses = collections.Counter("".join(named[:-1]))
    if not arrow:
        output = "..." + "".join(sorted(label for label in uses if uses[label] == 1))
    elif len(set(named[-1])) < len(named[-1]) or not set(named[-1]) <= set(uses):
        raise ValueError(f"einsum: each output label of {subscripts!r} must be a distinct input's.")
    terms = [term.replace("...", dots(count)) for term, count in zip(terms, spare, strict=True)]
    return terms, output.replace("...", dots(max(spare)))


def _sizes(subscripts: str, terms: Sequence[str], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            known = sizes.setdefault(label, size)
            if size != shape[term.index(label)] or (size != known and 1 not in (size, known)):
                name = "..." if ord(label) >= _PRIVATE_USE else label
                raise ValueError(
                    f"einsum: {name!r} in {subscripts!r} has both size {known} and size {size}, "
                    f"in shapes {list(shapes)}."
                )
            sizes[label] = size if known == 1 else known
    return sizes


def _order(terms: Sequence[str], output: str, sizes: dict[str, int], optimize: Any) -> Any:
    """Groups of positions to multiply; each group is removed, and its product appended."""
    if isinstance(optimize, tuple):
        return optimize
    if len(terms) < 3 or optimize is False:
        return [range(len(terms))]
    import opt_einsum

    shapes = [[typical(sizes[label]) for label in term] for term in terms]
    equation = f"{','.join(terms)}->{output}"
    method = "optimal" if optimize is True else optimize
    return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=method)[0]


@functools.lru_cache(1024)
def _plan(subscripts: str, shapes: tuple[Shape, ...], optimize: Any) -> _Schedule:
    terms, output = _parse(subscripts, shapes)
    sizes = _sizes(subscripts, terms, shapes)
    terms = [
        "".join(label for label, size in zip(term, shape, strict=True) if size == sizes[label])
        for term, shape in zip(terms, shapes, strict=True)
    ]
    tidy: list[_Tidy | None] = []
    for i, term in enumerate(terms):
        needed = output + "".join(terms[:i] + terms[i + 1 :])
        first = [term.index(label) for label in term]
        diagonals = tuple((at, axis) for axis, at in enumerate(first) if at != axis)
        summed = tuple(a for a, label in enumerate(term) if first[a] != a or label not in needed)
        shape = tuple(sizes[label] for label in term)
        tidy.append(_Tidy(shape, diagonals, summed) if summed or shape != shapes[i] else None)
        terms[i] = "".join(label for axis, label in enumerate(term) if axis not in summed)

    products: list[_Product] = []
    pending = list(range(len(terms)))

    def multiply(left: int, right: int, waiting: Sequence[int]) -> int:
        needed = output + "".join(terms[i] for i in waiting)
        shared = [label for label in terms[left] if label in terms[right]]
        batch = sorted((label for label in shared if label in needed), key=needed.index)
        summed = [label for label in shared if label not in needed]
        free = lambda i: "".join(label for label in terms[i] if label not in shared)
        if "".join(batch) + free(right) + free(left) == output:  # Spares the final transposition.
            left, right = right, left
        axes = lambda labels: tuple(tuple(map(terms[i].index, labels)) for i in (left, right))
        products.append(_Product(left, right, (axes(summed), axes(batch))))  # type: ignore[arg-type]
        terms.append("".join(batch) + free(left) + free(right))
        return len(terms) - 1

    for positions in _order(terms, output, sizes, optimize):
        if not positions or not set(positions) <= set(range(len(pending))):
            raise ValueError(f"einsum: the path {optimize} does not fit {len(shapes)} operands.")
        product, *group = [pending[i] for i in sorted(set(positions))]
        pending = [i for i in pending if i != product and i not in group]
        while group:
            product = multiply(product, group.pop(0), pending + group)
        pending.append(product)
    if len(pending) > 1:
        raise ValueError(f"einsum: the path {optimize} leaves operands out.")
    return _Schedule(
        tidy, products, None if terms[-1] == output else tuple(map(terms[-1].index, output))
    )


def _tidied(x: Array, tidy: _Tidy, dtype: DTypeLike) -> Array:
    x = reshape(x, tidy.shape)
    for axes in tidy.diagonals:
        x = on_diagonal(x, *axes)
    return sum(x, tidy.summed, dtype, promote_integers=False) if tidy.summed else x


def einsum(
    subscripts: Any,
    /,
    *operands: Any,
    out: None = None,
    optimize: Any = "auto",
    precision: PrecisionLike = None,
    preferred_element_type: DTypeLike = None,
    _dot_general: Callable[..., Array] = dot_general,
    out_sharding: Any = None,
    reduction_order: Any = None,
) -> Array:
    """Einstein summation. Unlike NumPy, it optimises the order of the products by default.

    `optimize` is a boolean, one of opt_einsum's methods, or a path from `einsum_path`.
    """
    refuse_out("einsum", out)
    refuse_reduction_order(reduction_order)
    arrays: Sequence[Any] = operands
    if not isinstance(subscripts, str):
        subscripts, arrays = _from_sublists([subscripts, *operands])
    if not arrays:
        raise ValueError("einsum needs at least one operand.")
    if isinstance(optimize, (list, tuple)):
        optimize = tuple(tuple(group) for group in optimize if group != "einsum_path")
    values = promote("einsum", *arrays)
    plan = _plan(subscripts, tuple([x.aval.shape for x in values]), optimize)
    dtype = preferred_element_type
    if dtype is not None:
        dtype = dtypes.requested_dtype(dtype, "einsum")
    weak = dtype is None and all(x.aval.weak_type for x in values)
    for i, tidy in enumerate(plan.tidy):
        if tidy is not None:
            values[i] = _tidied(values[i], tidy, dtype)
    for left, right, dimensions in plan.products:
        x, y = values[left], values[right]
        if _dot_general is dot_general and dtype is None:
            values.append(contract(x, y, dimensions, precision))
        else:
            wanted = dtype or values[0].aval.dtype
            values.append(_dot_general(x, y, dimensions, precision, preferred_element_type=wanted))
    result = values[-1] if plan.permutation is None else transpose(values[-1], plan.permutation)
    return place(convert(result, dtype or result.aval.dtype, weak), out_sharding)


def einsum_path(subscripts: Any, /, *operands: Any, optimize: Any = "auto") -> tuple[Any, Any]:
    """opt_einsum's order for the products of an `einsum`, and a printable account of it."""
    import opt_einsum

    if isinstance(optimize, bool):
        optimize = "optimal" if optimize else False
    return opt_einsum.contract_path(subscripts, *operands, optimize=optimize)
