"""On a 2x2 mesh of explicit axes, every row of the table of operations gives JAX's shardings."""

import functools
import itertools

import jax
import numpy as np
import pytest
from differential import known
from differential.test_rows import rows
from differential.twins import QUICK
from support.checks import assert_close
from support.sharded_programs import PROGRAMS, operands as operands_on, types_of

import xlafront


def layouts(shapes):
    """For each operand, which of its axes "x" and "y" split: each alone, and all operands alike."""
    whole = [(None,) * len(shape) for shape in shapes]

    def split(shape, **axes):
        names = {
            axis % len(shape): name
            for name, axis in axes.items()
            if -len(shape) <= axis < len(shape)
        }
        return tuple(names.get(i) if size % 2 == 0 < size else None for i, size in enumerate(shape))

    found = [
        [split(shape, **axes) for shape in shapes]
        for axes in ({"x": 0}, {"y": -1}, {"x": 0, "y": 1})
    ]
    for i, shape in enumerate(shapes):
        found += [[*whole[:i], split(shape, x=axis), *whole[i + 1 :]] for axis in range(len(shape))]
    return [specs for specs in dict.fromkeys(map(tuple, found)) if any(itertools.chain(*specs))]


def pulled_back(library, fun):
    def gradients(*args):
        results, pull = library.vjp(fun, *args)
        zero = lambda x: np.zeros(x.shape, library.dtypes.float0)
        cts = library.tree.map(lambda x: x if x.dtype.kind in "fc" else zero(x), results)
        return [x for x, arg in zip(pull(cts), args) if arg.dtype.kind in "fc"]

    return gradients


def specs_of(library, fun, operands, specs):
    with library.set_mesh(library.make_mesh((2, 2), ("x", "y"))):
        structs = [
            library.ShapeDtypeStruct(x.shape, x.dtype, sharding=library.P(*spec))
            for x, spec in zip(operands, specs)
        ]
        results = library.tree.leaves(library.eval_shape(lambda *xs: fun(*xs), *structs))
    return [tuple(library.typeof(x).sharding.spec) for x in results]


def cases(op, twin):
    """The row's first shapes, and twice those; its gradient; its exact dtypes; and its lanes."""
    for scale in (1, 2):
        shapes = [tuple(scale * size for size in shape) for shape in op.shapes[0]]
        try:
            operands = op.operands(shapes, op.dtypes[0])
        except (IndexError, ValueError):
            continue
        for specs in layouts([x.shape for x in operands]):
            yield "value", op.fun, twin.fun, operands, specs
        if scale == 2 and op.order:
            for specs in layouts([x.shape for x in operands])[:1]:
                yield (
                    "vjp",
                    pulled_back(xlafront, op.fun),
                    pulled_back(jax, twin.fun),
                    operands,
                    specs,
                )
    for dtype in {"int32", "bool"}.intersection(op.dtypes[1:]):
        operands = op.operands(op.shapes[0], dtype)
        for specs in layouts([x.shape for x in operands])[:1]:
            yield dtype, op.fun, twin.fun, operands, specs
    if op.vmap and op.shapes[0]:
        lanes = [np.stack([x, x]) for x in op.operands(op.shapes[0], op.dtypes[0])]
        yield "vmap", xlafront.vmap(op.fun), jax.vmap(twin.fun), lanes, [("y",)] * len(lanes)


@rows
def test_shardings(op, twin):
    wrong, compared = {}, 0
    for kind, ours, theirs, operands, specs in cases(op, twin):
        try:
            want = specs_of(jax, theirs, operands, specs)
        except Exception:  # JAX finds it ambiguous, or the doubled shapes do not suit the row.
            continue
        compared += 1
        if (got := specs_of(xlafront, ours, operands, specs)) != want:
            wrong[kind] = f"{[x.shape for x in operands]} {specs} gives {got}, but JAX has {want}"
        try:
            with xlafront.strict_shardings():
                specs_of(xlafront, ours, operands, specs)
        except xlafront.errors.ShardingTypeError as error:
            wrong["strict"] = f"{specs}: {str(error)[:100]}"
    if not compared:
        pytest.skip("JAX refuses every case of this row.")
    assert set(wrong) == known.SHARDINGS.get(op.name, set()), str(wrong)


@rows
def test_results_are_laid_out_as_their_types_say(op, twin):
    """Also where JAX refuses. The values are those of one device."""
    operands, mesh = op.operands(op.shapes[0], op.dtypes[0]), xlafront.make_mesh((2, 2), ("x", "y"))
    for specs in layouts([x.shape for x in operands])[:2]:
        shardings = [xlafront.NamedSharding(mesh, xlafront.P(*spec)) for spec in specs]
        split = xlafront.device_put(operands, shardings)
        got = xlafront.jit(op.fun, compiler_options=QUICK)(*split)
        laid_out = [tuple(x.sharding.spec) for x in xlafront.tree.leaves(got)]
        assert laid_out == specs_of(xlafront, op.fun, operands, specs)
        want = op.fun(*map(xlafront.numpy.asarray, operands))
        for x, y in zip(*map(xlafront.tree.leaves, (got, want)), strict=True):
            assert_close(x, y, 2 * op.tolerance)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    (program, types), results = PROGRAMS[name], []
    for library in xlafront, jax:
        with library.set_mesh(library.make_mesh((2, 2), ("x", "y"))):
            results.append(library.jit(functools.partial(program, library))(*operands_on(library)))
        assert types_of(library, results[-1]) == types
    assert_close(results[0], list(map(np.asarray, jax.tree.leaves(results[1]))))
