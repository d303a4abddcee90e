import numpy as np

import xlafront.numpy as jnp
from support.optable import ALL, BOOL, INT, Op, between, positive

SOME = ("float32", "int8", "bool")
NUMBERS = ("float32", "complex64", "int32")
MATRICES = [[(3, 4)], [(4, 1)], [(0, 2)]]
CUBES = [[(2, 3, 4)], [(2, 0, 1)]]
ANY_RANK = [[(2, 3)], [()], [(3,)], [(0, 2)]]
VECTORS = [[(3,), (3,)], [(), ()], [(2, 2), (2, 2)]]


def row(name, call, shapes, dtypes=SOME, **options):
    """`call(module, *arrays)` is the operation with our module, and the reference with NumPy."""
    fun, reference = (lambda *xs: call(jnp, *xs)), (lambda *xs: call(np, *xs))
    return Op(f"numpy.{name}", fun, reference, shapes, dtypes, **options)


def padding(mode, dtypes=NUMBERS, **options):
    # The second axis gets more padding than it has elements.
    name = "-".join(["pad", mode, *options])
    call = lambda xp, x: xp.pad(x, ((1, 2), (7, 5)), mode, **options)
    return row(name, call, [[(4, 3)], [(2, 1)], [(1, 2)]], dtypes)


OPS = [
    row("array", lambda xp, x, y: xp.array([[x, y], (y, x)]), VECTORS, ALL),
    row("astype", lambda xp, x: x.astype("int16"), ANY_RANK),
    row("copy", lambda xp, x: xp.copy(x), ANY_RANK),
    row("full", lambda xp, x: xp.full((2, 3), x), [[(3,)], [()]]),
    row("zeros_like", lambda xp, x: (xp.zeros_like(x), xp.ones_like(x, shape=2)), ANY_RANK),
    row("reshape", lambda xp, x: xp.reshape(x, (-1, 2)), CUBES),
    row("reshape-F", lambda xp, x: x.reshape(4, -1, order="F"), CUBES),
    row("ravel", lambda xp, x: (x.ravel(), x.flatten("F")), ANY_RANK),
    row("transpose", lambda xp, x: (x.T, x.mT, x.transpose(1, -1, 0)), CUBES),
    row("swapaxes", lambda xp, x: xp.swapaxes(x, 0, -1), CUBES),
    row("moveaxis", lambda xp, x: xp.moveaxis(x, (0, -1), (1, 0)), CUBES),
    row("rollaxis", lambda xp, x: [xp.rollaxis(x, 1, start) for start in (-3, -1, 3)], CUBES),
    row("expand_dims", lambda xp, x: xp.expand_dims(x, (0, -1)), ANY_RANK),
    row("squeeze", lambda xp, x: (xp.squeeze(x), x.squeeze(0)), [[(1, 3, 1)], [(1,)]]),
    row("atleast", lambda xp, x: (xp.atleast_1d(x), xp.atleast_2d(x), xp.atleast_3d(x)), ANY_RANK),
    row("broadcast_to", lambda xp, x: xp.broadcast_to(x, (2, 3, 2)), [[(3, 1)], [()]]),
    row("broadcast_arrays", lambda xp, x, y: xp.broadcast_arrays(x, y), [[(3,), (2, 1)]]),
    row("concatenate", lambda xp, *xs: xp.concatenate(xs, -1), [[(2, 3), (2, 1)], [(0,), (2,)]]),
    row("concatenate-flat", lambda xp, *xs: xp.concatenate(xs, None), VECTORS),
    row("concatenate-array", lambda xp, x: xp.concatenate(x, 1), CUBES),
    row("stack", lambda xp, x, y: xp.stack([x, y], -1), VECTORS),
    row("stack-array", lambda xp, x: xp.stack(x, 1), CUBES),
    *[row(name, lambda xp, *xs, name=name: getattr(xp, name)(xs), VECTORS)
      for name in ("hstack", "vstack", "dstack", "column_stack")],
    row("append", lambda xp, x, y: xp.append(x, y), VECTORS),
    row("block", lambda xp, x, y: xp.block([[x, y], [y, x]]), VECTORS),
    row("split", lambda xp, x: (xp.split(x, 2), xp.split(x, [1, -1, 9], 2)), CUBES),
    row("split-overlap", lambda xp, x: xp.split(x, [3, 1]), [[(4,)]]),
    row("array_split", lambda xp, x: xp.array_split(x, 3, -1), CUBES),
    row("hvdsplit", lambda xp, x: (xp.hsplit(x, [1]), xp.vsplit(x, 2), xp.dsplit(x, [1])), CUBES),
    row("tril", lambda xp, x: [xp.tril(x, k) for k in (-1, 0, 9)], CUBES),
    row("triu", lambda xp, x: [xp.triu(x, k) for k in (-1, 0, 2)], MATRICES),
    row("diagonal", lambda xp, x: [x.diagonal(k, 2, 1) for k in (-1, 0, 2, 7)], CUBES),
    row("diag", lambda xp, x: [xp.diag(x, k) for k in (-1, 0, 2)], [[(3,)], [(0,)], [(2, 3)]]),
    row("diagflat", lambda xp, x: xp.diagflat(x, 1), ANY_RANK),
    row("flip", lambda xp, x: (xp.flip(x), xp.fliplr(x), xp.flipud(x)), CUBES),
    row("rot90", lambda xp, x: [xp.rot90(x, k, (2, 0)) for k in range(-1, 3)], CUBES),
    row("roll", lambda xp, x: (xp.roll(x, -7), xp.roll(x, (1, 6), (0, -1))), MATRICES),
    row("roll-traced", lambda xp, x, shift: xp.roll(x, shift, 1), [[(2, 5), ()]],
        sample=[positive, lambda rng, *_: np.int8(rng.integers(-9, 9))]),
    row("tile", lambda xp, x: (xp.tile(x, 2), xp.tile(x, (2, 1, 0))), ANY_RANK),
    row("resize", lambda xp, x: (xp.resize(x, (2, 4)), xp.resize(x, 2)), ANY_RANK),
    row("repeat", lambda xp, x: (xp.repeat(x, 2), x.repeat(3, 0)), MATRICES),
    row("repeat-each", lambda xp, x: xp.repeat(x, np.array([2, 0, 1]), 1), [[(2, 3)], [(0, 3)]]),
    row("meshgrid", lambda xp, x, y: [xp.meshgrid(x, y, x), xp.meshgrid(x, y, sparse=True),
                                      xp.meshgrid(x, y, indexing="ij")], [[(2,), (3,)]]),
    row("linspace", lambda xp, x, y: [xp.linspace(x, y, 4, retstep=True, axis=-1),
                                      xp.linspace(x, y, 3, False), xp.linspace(x, y, 1)],
        [[(2,), ()], [(), ()]], ("float32", "complex64", "bfloat16")),
    row("logspace", lambda xp, x, y: xp.logspace(x, y, 4, base=2, axis=-1), [[(2,), ()]],
        ("float32",)),
    row("geomspace", lambda xp, x, y: xp.geomspace(x, y, 4, axis=-1), [[(2,), ()]],
        ("float32",), sample=between(-4, -1)),
    row("r_", lambda xp, x, y: (xp.r_[x, y], xp.c_[x, y], xp.r_["0,2,0", x, y]), VECTORS),
    padding("constant", ALL),
    padding("constant", constant_values=((1, 2), (3, 4))),
    padding("edge", SOME),
    padding("wrap", SOME),
    padding("reflect", SOME),
    padding("symmetric", SOME),
    padding("reflect", reflect_type="odd"),
    padding("symmetric", reflect_type="odd"),
    padding("linear_ramp", ("float32",), end_values=(1, -2)),
    padding("maximum", ("float32", "int32"), stat_length=2),
    padding("minimum", ("float32", "int32")),
    padding("median", ("float32", "int32")),
    padding("mean", stat_length=((1, 2), (9, 2))),
    row("packbits", lambda xp, x: (xp.packbits(x), xp.packbits(x, 0, bitorder="little")),
        [[(9, 2)], [(0, 2)]], BOOL + INT),
    row("unpackbits", lambda xp, x: [xp.unpackbits(x), xp.unpackbits(x, 0, -3, "little"),
                                     xp.unpackbits(x, 1, 30)], [[(2, 3)]], ("uint8",)),
    row("view", lambda xp, x: [x.view("uint8"), x.view("int32"), x.view("uint8").view(x.dtype)],
        [[(2, 4)], [(0, 4)]], ("float32", "complex64", "int8", "bool"), order=0),
    row("byteswap", lambda xp, x: x.byteswap(), ANY_RANK, ("int32", "uint16", "int8")),
]  # fmt: skip
