import numpy as np

from support.optable import ALL, BOOL, INT, NUMBER, REAL, Op, normal
from xlafront import lax


def pad_reference(x, value):
    spread = np.full((3, 3), value, x.dtype)
    spread[::2] = x
    return np.pad(spread, [(1, 0), (0, 2)], constant_values=value)[:, 1:]


OPS = [
    Op("lax.transpose", lambda x: lax.transpose(x, (1, 2, 0)), lambda x: x.transpose(1, 2, 0),
       [[(2, 3, 4)], [(2, 0, 1)]], ALL),
    Op("lax.reshape", lambda x: lax.reshape(x, (x.size,), (1, 0)), lambda x: x.T.ravel(),
       [[(2, 3)], [(0, 2)]], ALL),
    Op("lax.squeeze", lambda x: lax.squeeze(x, (-1,)), lambda x: x[..., 0],
       [[(2, 1)], [(1,)]], ALL),
    Op("lax.expand_dims", lambda x: lax.expand_dims(x, (0, -1)), lambda x: x[None, ..., None],
       [[(2, 3)], [()]], ALL),
    Op("lax.rev", lambda x: lax.rev(x, (1,)), lambda x: x[:, ::-1], [[(2, 3)], [(2, 0)]], ALL),
    Op("lax.broadcast_in_dim", lambda x: lax.broadcast_in_dim(x, (3, 4, 2), (0, 2)),
       lambda x: np.broadcast_to(x[:, None], (3, 4, 2)), [[(3, 1)], [(1, 2)]], ALL),
    Op("lax.slice", lambda x: lax.slice(x, (1, 0), x.shape, (1, 2)), lambda x: x[1:, ::2],
       [[(3, 6)], [(1, 0)]], ALL),
    Op("lax.slice_in_dim", lambda x: lax.slice_in_dim(x, 1, -1, axis=1), lambda x: x[:, 1:-1],
       [[(2, 4)]], ALL),
    Op("lax.pad", lambda x, v: lax.pad(x, v, [(1, 0, 1), (-1, 2, 0)]), pad_reference,
       [[(2, 3), ()]], ALL),
    Op("lax.concatenate", lambda *xs: lax.concatenate(xs, 1), lambda *xs: np.concatenate(xs, 1),
       [[(2, 3), (2, 1)], [(2, 0), (2, 2)]], ALL),
    Op("lax.split", lambda x: lax.split(x, (1, 0, 2), 1), lambda x: np.split(x, [1, 1], 1),
       [[(2, 3)], [(0, 3)]], ALL),
    Op("lax.reduce_sum", lambda x: lax.reduce_sum(x, (0, 2)), lambda x: x.sum((0, 2), x.dtype),
       [[(2, 3, 4)], [(0, 2, 1)]], NUMBER),
    Op("lax.reduce_max", lambda x: lax.reduce_max(x, (1,)), lambda x: x.max(1),
       [[(2, 3)], [(0, 2)]], REAL + BOOL),
    Op("lax.reduce_min", lambda x: lax.reduce_min(x, (1,)), lambda x: x.min(1),
       [[(2, 3)], [(0, 2)]], REAL + BOOL),
    Op("lax.reduce_or", lambda x: lax.reduce_or(x, (0,)), np.bitwise_or.reduce,
       [[(3, 2)], [(0, 2)]], INT + BOOL),
    Op("lax.reduce_and", lambda x: lax.reduce_and(x, (0,)), np.bitwise_and.reduce,
       [[(3, 2)], [(0, 2)]], INT + BOOL),
    Op("lax.select", lax.select, np.where, [[(2, 3), (2, 3), (3,)], [(), (2,), (2,)]], ALL,
       [lambda rng, shape, _: normal(rng, shape, "bool"), normal, normal]),
]  # fmt: skip

OPS += [
    Op("lax.broadcast", lambda x: lax.broadcast(x, (2, 1)), lambda x: np.stack([x[None]] * 2),
       [[(3,)], [()]], ALL),
    Op("lax.broadcast_like", lax.broadcast_like, lambda x, y: np.broadcast_to(x, y.shape),
       [[(1, 3), (2, 2, 3)], [(), (0,)]], ALL),
    Op("lax.broadcast_to_rank", lambda x: lax.broadcast_to_rank(x, 2), np.atleast_2d,
       [[(3,)], [()], [(2, 2)]], ALL),
    Op("lax.collapse", lambda x: lax.collapse(x, 1, 3), lambda x: x.reshape(len(x), 6, 1),
       [[(2, 2, 3, 1)], [(0, 3, 2, 1)]], ALL),
    Op("lax.stack", lambda *xs: lax.stack(xs, -1), lambda *xs: np.stack(xs, -1),
       [[(2, 3), (2, 3)], [(), ()]], ALL),
    Op("lax.unstack", lambda x: lax.unstack(x, 1), lambda x: tuple(x.T), [[(3, 2)], [(2, 0)]], ALL),
    Op("lax.tile", lambda x: lax.tile(x, (2, 3)), lambda x: np.tile(x, (2, 3)),
       [[(2, 2)], [(0, 1)]], ALL),
    Op("lax.full", lambda x: lax.full((2, 3), x), lambda x: np.full((2, 3), x), [[()]], ALL),
    Op("lax.full_like", lax.full_like, np.full_like, [[(2, 3), ()], [(0,), ()]], ALL),
]  # fmt: skip
