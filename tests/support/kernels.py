"""Pallas kernels, each with the NumPy result. The differential run gives them to JAX too."""

import functools
import importlib
from types import SimpleNamespace

import numpy as np

KERNELS = {}
rng = np.random.default_rng(0)
normal = lambda *shape: rng.normal(size=shape).astype("float32")


def language(xf):
    pl = importlib.import_module(f"{xf.__name__}.experimental.pallas")
    tpu = importlib.import_module(f"{pl.__name__}.tpu")
    call = functools.partial(pl.pallas_call, interpret=True)
    return SimpleNamespace(
        **{name: getattr(pl, name) for name in dir(pl)} | {"tpu": tpu, "call": call}
    )


def kernel(reference, *operands):
    def register(run):
        KERNELS[run.__name__] = (lambda xf, *xs: run(xf, language(xf), *xs)), operands, reference
        return run

    return register


@kernel(lambda x, y: (x + y, x - y), normal(10), normal(10))
def ragged_edge(xf, pl, x, y):
    def body(x, y, total, difference):
        total[...], difference[:] = x[...] + y[...], x[:] - y[:]

    spec = pl.BlockSpec((4,), lambda i: i)
    return pl.call(body, (x, x), grid=pl.cdiv(10, 4), in_specs=[spec] * 2, out_specs=[spec] * 2)(
        x, y
    )


@kernel(lambda x, y: np.maximum(x @ y, 0), normal(8, 12), normal(12, 6))
def matmul(xf, pl, x, y):
    def body(x, y, out, total):
        @pl.when(pl.program_id(2) == 0)
        def _():
            total[...] = xf.numpy.zeros_like(total)

        total[...] += x[...] @ y[...]

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            out[...] = xf.nn.relu(total[...])

    return pl.call(
        body,
        xf.ShapeDtypeStruct((8, 6), x.dtype),
        grid=(2, 3, 4),
        in_specs=[
            pl.BlockSpec((4, 3), lambda i, j, k: (i, k)),
            pl.BlockSpec((3, 2), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((4, 2), lambda i, j, k: (i, j)),
        scratch_shapes=[pl.tpu.VMEM((4, 2), x.dtype)],
    )(x, y)


def _attention(q, k, v):
    weights = np.exp(q @ k.transpose(0, 2, 1))
    return weights / weights.sum(-1, keepdims=True) @ v


@kernel(_attention, normal(2, 4, 3), normal(2, 6, 3), normal(2, 6, 3))
def attention(xf, pl, q, k, v):
    xnp = xf.numpy

    def body(q, k, v, out):
        @pl.loop(0, 6, step=2, init_carry=(xnp.zeros((2, 3)), xnp.zeros(2)))
        def sums(start, carry):
            weights = xnp.exp(q[...] @ k[pl.ds(start, 2), :].T)
            return carry[0] + weights @ v[pl.ds(start, 2)], carry[1] + weights.sum(1)

        out[...] = sums[0] / sums[1][:, None]

    rows = pl.BlockSpec((None, 2, 3), lambda head, i: (head, i, 0))
    whole = pl.BlockSpec((pl.squeezed, 6, 3), lambda head, i: (head, 0, 0))
    return pl.call(body, q, grid=(2, 2), in_specs=[rows, whole, whole], out_specs=rows)(q, k, v)


@kernel(lambda x: x.reshape(4, 2, 3)[[2, 0, 3]].reshape(6, 3), normal(8, 3))
def prefetched_indices(xf, pl, x):
    def body(table, x, out):
        out[...] = x[...]

    spec = pl.tpu.PrefetchScalarGridSpec(
        1,
        (3,),
        [pl.BlockSpec((2, 3), lambda i, table: (table[i], 0))],
        pl.BlockSpec((2, 3), lambda i, table: (i, 0)),
    )
    return pl.call(body, x[:6], grid_spec=spec)(xf.numpy.array([2, 0, 3]), x)


@kernel(lambda x: x[:-2] + x[1:-1] + x[2:], normal(10))
def overlapping_blocks(xf, pl, x):
    def body(x, out):
        out[...] = x[:-2] + x[1:-1] + x[2:]

    specs = {"in_specs": [pl.BlockSpec((pl.Element(6),), lambda i: 4 * i)]}
    return pl.call(body, x[:8], grid=2, out_specs=pl.BlockSpec((4,), lambda i: i), **specs)(x)


@kernel(lambda x: np.cumsum(x, 0), normal(5, 4))
def in_place(xf, pl, x):
    def body(x, out):
        def add_row(i, _):
            row = out.at[i]
            assert row.shape == (4,)
            row[pl.ds(0, 2, 2)] += out[i - 1, pl.ds(0, 2, 2)]
            row[pl.ds(1, 2, 2)] += out[i - 1, 1::2]

        xf.lax.fori_loop(1, 5, add_row, None)

    return pl.call(body, x, input_output_aliases={0: 0})(x)


@kernel(lambda x, y: {"sum": (x * y).sum(0)}, normal(6, 2), normal(6, 2))
def trees_and_scopes(xf, pl, x, y):
    def body(pair, out):
        def with_product(product):
            product[...] = pair["x"][...] * pair["y"][...]
            out["sum"][...] = product[...].sum(0)

        pl.run_scoped(with_product, pl.tpu.VMEM((6, 2), x.dtype))

    return pl.call(body, {"sum": x[0]})({"x": x, "y": y})


@kernel(lambda x: x.sum(0), normal(4, 3))
def traced_grid(xf, pl, x):
    def body(x, start, out):
        out[...] += x[...]

    rows = [pl.BlockSpec((None, 3), lambda i: (i, 0)), pl.BlockSpec()]
    size = xf.numpy.isfinite(x[:, 0]).sum()
    return pl.call(body, x[0], grid=(size,), in_specs=rows, input_output_aliases={1: 0})(
        x, 0 * x[0]
    )
