import numpy as np

import xlafront as xf
import xlafront.numpy as xnp
from support.optable import ALL, BOOL, INEXACT, NUMBER, REAL, Op, normal
from xlafront import lax


def integers(low, high):
    return lambda rng, shape, _: rng.integers(low, high, shape).astype(np.int32)


def mask(rng, shape, _):
    return normal(rng, shape, "bool")


def window(x, i, size):
    start = np.clip(i + x.shape[1] * (i < 0), 0, x.shape[1] - size)
    return np.s_[1:, start : start + size]


def edited(edit):
    """A reference from a NumPy function that works in place."""

    def reference(x, *args):
        x = x.copy()
        edit(x, *args)
        return x

    return reference


# Lane b of the operand is read at lane b of the indices, in windows of two; some stick out.
GATHER = lax.GatherDimensionNumbers((0,), (), (1,), (0,), (1,))
SCATTER = lax.ScatterDimensionNumbers(*GATHER)


def gather_reference(x, indices, fill):
    out = np.empty((2, *indices.shape[:2]), x.dtype)
    for n, b in np.ndindex(indices.shape[:2]):
        start = np.clip(indices[n, b, 0], 0, x.shape[1] - 2)
        outside = fill is not None and start != indices[n, b, 0]
        out[:, n, b] = fill if outside else x[b, start : start + 2]
    return out


def scatter_row(name, combine, mode, dtypes):
    def reference(x, indices, updates):
        x = x.copy()
        for n, b in np.ndindex(indices.shape[:2]):
            start = np.clip(indices[n, b, 0], 0, x.shape[1] - 2)
            if mode == "clip" or start == indices[n, b, 0]:
                x[b, start : start + 2] = combine(x[b, start : start + 2], updates[:, n, b])
        return x

    fun = lambda *args: getattr(lax, name)(*args, SCATTER, mode=mode)
    shapes = [[(2, 4), (5, 2, 1), (2, 5, 2)], [(2, 4), (0, 2, 1), (2, 0, 2)]]
    samplers = [normal, integers(-1, 4), normal]
    return Op(f"lax.{name} {mode}", fun, reference, shapes, dtypes, samplers)


def scalar_update_row(name, combine):
    def reference(x, i, values):
        x = x.copy()
        if -len(x) <= i < len(x):
            x[i, 1:] = combine(x[i, 1:], values)
        return x

    fun = lambda x, i, values: getattr(x.at[i, 1:], name)(values)
    shapes = [[(3, 3), (), (2,)], [(1, 3), (), ()], [(2, 1), (), (0,)]]
    samplers = [normal, integers(-4, 4), normal]
    return Op(f"at[scalar].{name}", fun, reference, shapes, ("float32", "int8"), samplers)


def top_k_reference(x, k, axis, sign=-1):
    order = np.argsort(sign * x.astype(np.float64), axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


def segment_reference(ufunc, identity):
    def reference(x, labels):
        rows = [ufunc.reduce(x[labels == n], 0, initial=identity) for n in range(3)]
        return np.stack(rows)

    return reference


def to_size(values, size, fill):
    return np.concatenate([values, np.full(size, fill, values.dtype)])[:size]


stable_order = lambda x, axis=-1: np.argsort(x, axis, kind="stable")
FEW = ("float32", "int32")
INDEXED = [normal, integers(-3, 3)]
SEGMENTS = [
    ("sum", np.add, 0, 2),
    ("prod", np.multiply, 1, 2),
    ("max", np.maximum, -np.inf, 0),
    ("min", np.minimum, np.inf, 0),
]
OVERWRITE = lambda old, new: new

OPS = [
    Op("lax.dynamic_slice", lambda x, i: lax.dynamic_slice(x, (1, i), (len(x) - 1, 2)),
       lambda x, i: x[window(x, i, 2)], [[(3, 4), ()], [(1, 2), ()]], ALL,
       [normal, integers(-6, 6)]),
    Op("lax.dynamic_update_slice", lambda x, u, i: lax.dynamic_update_slice(x, u, (1, i)),
       edited(lambda x, u, i: x.__setitem__(window(x, i, u.shape[1]), u)),
       [[(3, 4), (2, 2), ()], [(2, 2), (1, 0), ()]], ALL, [normal, normal, integers(-6, 6)]),
    Op("lax.dynamic_index_in_dim", lambda x, i: lax.dynamic_index_in_dim(x, i, -1, False),
       lambda x, i: x[:, i], [[(2, 3), ()]], FEW, INDEXED),
    Op("lax.dynamic_update_index_in_dim",
       lambda x, i, u: lax.dynamic_update_index_in_dim(x, u, i, 1),
       edited(lambda x, i, u: x.__setitem__(np.s_[:, i], u)), [[(2, 3), (), (2,)]], FEW,
       [*INDEXED, normal]),
    Op("lax.index_in_dim", lambda x: lax.index_in_dim(x, -1, 1, False), lambda x: x[:, -1],
       [[(2, 3)]], FEW),
    Op("lax.index_take", lambda x, i: lax.index_take(x, i, (2, 0)), lambda x, i: x[i[1], :, i[0]],
       [[(3, 2, 3), (2, 4)]], FEW, INDEXED),
    Op("lax.gather clip", lambda x, i: lax.gather(x, i, GATHER, (1, 2), mode="clip"),
       lambda x, i: gather_reference(x, i, None), [[(2, 4), (5, 2, 1)]], ALL,
       [normal, integers(-1, 5)]),
    Op("lax.gather fill",
       lambda x, i, v: lax.gather(x, i, GATHER, (1, 2), mode="fill", fill_value=v),
       gather_reference, [[(2, 4), (5, 2, 1), ()], [(2, 4), (0, 2, 1), ()]], ALL,
       [normal, integers(-1, 5), normal]),
    scatter_row("scatter", OVERWRITE, "drop", ALL),
    scatter_row("scatter", OVERWRITE, "clip", FEW),
    scatter_row("scatter_add", np.add, "drop", ALL),
    scatter_row("scatter_sub", np.subtract, "clip", NUMBER),
    scatter_row("scatter_mul", np.multiply, "drop", ALL),
    scatter_row("scatter_mul", np.multiply, "clip", FEW),
    scatter_row("scatter_min", np.minimum, "drop", ALL),
    scatter_row("scatter_max", np.maximum, "clip", ALL),
    scalar_update_row("set", OVERWRITE),
    scalar_update_row("add", np.add),
    scalar_update_row("multiply", np.multiply),
    scalar_update_row("max", np.maximum),
    Op("at.divide", lambda x, i, v: x.at[i].divide(v), edited(np.divide.at), [[(3,), (4,), (4,)]],
       ("float32",), [*INDEXED, lambda rng, shape, dtype: 1 + abs(normal(rng, shape, dtype))]),
    Op("getitem", lambda x, i: x[i, ::-2, None, i[0]], lambda x, i: x[i, ::-2, None, i[0]],
       [[(3, 4, 3), (2, 2)]], FEW, INDEXED),
    Op("take", lambda x, i: xnp.take(x, i, 1), lambda x, i: np.take(x, i, 1),
       [[(2, 3, 2), (2, 2)], [(2, 3), ()], [(0, 3), (2,)]], FEW, INDEXED),
    Op("take_along_axis", lambda x, i: xnp.take_along_axis(x, i, 1),
       lambda x, i: np.take_along_axis(x, i, 1),
       [[(2, 3, 2), (2, 4, 1)], [(1, 3), (2, 2)], [(2, 3), (2, 0)]], FEW, INDEXED),
    Op("put_along_axis", lambda x, i, v: xnp.put_along_axis(x, i, v, 1, False),
       edited(lambda x, i, v: np.put_along_axis(x, i, v, 1)), [[(2, 3), (2, 2), (2,)]], FEW,
       [*INDEXED, normal]),
    Op("put", lambda x, i, v: xnp.put(x, i, v, "wrap", inplace=False),
       edited(lambda x, i, v: np.put(x, i, v, "wrap")), [[(2, 2), (3,), (2,)], [(3,), (2,), (0,)]],
       FEW, [normal, integers(-9, 9), normal]),
    Op("place", lambda x, m, v: xnp.place(x, m, v, inplace=False), edited(np.place),
       [[(2, 4), (2, 4), (2,)], [(0,), (0,), (1,)]], FEW, [normal, mask, normal]),
    Op("fill_diagonal", lambda x, v: xnp.fill_diagonal(x, v, True, inplace=False),
       edited(lambda x, v: np.fill_diagonal(x, v, True)),
       [[(5, 2), (3,)], [(2, 4), ()], [(2, 2, 2), (2,)]], FEW),
    Op("choose", lambda i, x, y: xnp.choose(i, [x, y], mode="clip"),
       lambda i, x, y: np.choose(i, [x, y], mode="clip"), [[(2, 3), (3,), ()]], FEW,
       [integers(-1, 3), normal, normal]),
    Op("insert", lambda x, i, v: xnp.insert(x, i, v, 1), lambda x, i, v: np.insert(x, i, v, 1),
       [[(2, 3), (3,), (2, 3)], [(2, 3), (), (2,)], [(2, 3), (1,), (2,)]], FEW, [*INDEXED, normal]),
    Op("delete", lambda x, i: xnp.delete(x, i, 1), lambda x, i: np.delete(x, i, 1), [[(2, 3), ()]],
       FEW, INDEXED),
    Op("compress", lambda m, x: xnp.compress(m, x, size=4, fill_value=7),
       lambda m, x: to_size(np.compress(m, x), 4, 7), [[(5,), (2, 3)], [(0,), (0,)]], FEW,
       [mask, normal]),
    Op("nonzero", lambda m: xnp.nonzero(m, size=4, fill_value=(7, 8)),
       lambda m: [to_size(i, 4, fill) for i, fill in zip(np.nonzero(m), (7, 8))],
       [[(2, 3)], [(2, 0)]], (*BOOL, "int8")),
    Op("argmax", lambda x: xnp.argmax(x, 1), lambda x: np.argmax(x, 1), [[(2, 9, 2)], [(0, 2)]],
       REAL + BOOL),
    Op("argmin", lambda x: xnp.argmin(x, keepdims=True), lambda x: np.argmin(x, keepdims=True),
       [[(2, 9)], [()], [(3,)]], REAL + BOOL, special=True),
    Op("sort", lambda x: xnp.sort(x, 0), lambda x: np.sort(x, 0, kind="stable"),
       [[(5, 2)], [(0, 2)]], ALL, special=True),
    Op("argsort", xnp.argsort, stable_order, [[(2, 9)], [(2, 0)]], ALL, special=True),
    Op("lexsort", lambda x: xnp.lexsort(x, batch_size=2), np.lexsort, [[(3, 12)], [(2,)]],
       BOOL + FEW),
    Op("lax.sort_key_val", lax.sort_key_val,
       lambda k, v: [np.take_along_axis(x, stable_order(k), -1) for x in (k, v)],
       [[(2, 5), (2, 5)]], INEXACT + BOOL),
    Op("lax.top_k", lambda x: lax.top_k(x, 2, axis=0), lambda x: top_k_reference(x, 2, 0),
       [[(6, 2)], [(2, 0)]], REAL + BOOL),
    Op("lax.approx_min_k", lambda x: lax.approx_min_k(x, 2), lambda x: top_k_reference(x, 2, -1, 1),
       [[(2, 6)]], REAL),
    *[Op(f"searchsorted {method} {side}",
         lambda a, v, method=method, side=side:
             xnp.searchsorted(xnp.sort(a), v, side, method=method),
         lambda a, v, side=side: np.searchsorted(np.sort(a), v, side),
         [[(7,), (2, 3)], [(0,), (2,)], [(40,), ()]],
         (*FEW, "bool", "complex64") if side == "left" else FEW, special=True, order=1)
      for method in ("scan", "sort", "compare_all") for side in ("left", "right")],
    Op("isin", lambda x, y: xnp.isin(x, y, method="binary_search"), np.isin,
       [[(2, 3), (9,)], [(2,), (0,)]], FEW, special=True),
    Op("unique", lambda x: xnp.unique(x, size=5, fill_value=7),
       lambda x: to_size(np.unique(x), 5, 7), [[(2, 2)], [(9,)], [(0,)]], (*FEW, "complex64")),
    Op("bincount", lambda i, w: xnp.bincount(i, w, length=4), lambda i, w: np.bincount(i, w, 4),
       [[(6,), (6,)]], FEW, [integers(0, 4), normal]),
    *[Op(f"segment_{name}",
         lambda x, i, name=name: getattr(xf.ops, f"segment_{name}")(x, i, 3, bucket_size=4),
         segment_reference(ufunc, identity), [[(6, 2), (6,)]], ("float32",),
         [normal, integers(-1, 4)], order)
      for name, ufunc, identity, order in SEGMENTS],
]  # fmt: skip
