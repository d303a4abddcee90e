"""The rows of the table of operations, with a symbolic size."""

import numpy as np


def first_size(op):
    return next((shape[0] for shape in op.shapes[0] if shape), None)


def with_first_axis(op, size):
    """The row's first shapes, where each axis as long as the first operand's first has `size`."""
    first = first_size(op)
    return [tuple(size if n == first else n for n in shape) for shape in op.shapes[0]]


def specs(library, op, kind, constraints=()):
    """Stand-ins for the operands of `kind`: "lanes" under `vmap`, or with their "own" axis."""
    (b,) = library.export.symbolic_shape("b", constraints=constraints)
    samples = op.operands(op.shapes[0], op.dtypes[0])
    shapes = [(b, *x.shape) for x in samples] if kind == "lanes" else with_first_axis(op, b)
    return [library.ShapeDtypeStruct(s, x.dtype) for s, x in zip(shapes, samples)]


def operands(op, kind, size):
    if kind == "own":
        return op.operands(with_first_axis(op, size), op.dtypes[0])
    lanes = [op.operands(op.shapes[0], op.dtypes[0], seed) for seed in range(size)]
    return [np.stack(column) for column in zip(*lanes)]


def function(library, fun, kind, differentiated=False):
    """The row for that kind of operands, which may also return the gradient of its results."""
    fun = library.vmap(fun) if kind == "lanes" else fun

    weights = lambda y: library.numpy.cos(library.numpy.arange(y.size)).reshape(y.shape)

    def with_gradient(*args):
        def total(chosen):
            results = fun(*[chosen.get(i, x) for i, x in enumerate(args)])
            inexact = [
                y
                for y in library.tree.leaves(results)
                if library.numpy.issubdtype(y.dtype, np.inexact)
            ]
            return sum(((y.real * weights(y)).sum() for y in inexact), 0.0), results

        chosen = {i: x for i, x in enumerate(args) if x.dtype.kind in "fc"}
        return library.grad(total, has_aux=True)(chosen)

    return with_gradient if differentiated else lambda *args: fun(*args)


def kinds(op):
    return ["lanes"] * bool(op.vmap and op.shapes[0]) + ["own"] * any(op.shapes[0])
