import numpy as np

import xlafront.numpy as xnp
from support.optable import ALL, BOOL, NUMBER, Op
from xlafront import lax

FEW = ("float32", "complex64", "int32")


def same(name, shapes, dtypes=FEW, label="", **options):
    """A row for a function that NumPy has under the same name."""
    return Op(
        f"numpy.{name}{label}",
        lambda *xs: getattr(xnp, name)(*xs, **options),
        lambda *xs: getattr(np, name)(*xs, **options),
        shapes,
        dtypes,
    )


def einsum(subscripts, *shapes, dtypes=("float32",)):
    return Op(
        f"numpy.einsum[{subscripts}]",
        lambda *xs: xnp.einsum(subscripts, *xs),
        lambda *xs: np.einsum(subscripts, *xs),
        list(shapes),
        dtypes,
    )


OPS = [
    Op("lax.dot_general", lambda x, y: lax.dot_general(x, y, (((3, 0), (0, 3)), ((2,), (1,)))),
       lambda x, y: np.einsum("kibl,lbjk->bij", x, y),
       [[(2, 3, 4, 2), (2, 4, 5, 2)], [(0, 3, 4, 2), (2, 4, 1, 0)]], ALL),
    Op("lax.dot_general[wide]",
       lambda x, y: lax.dot_general(x, y, (((0,), (1,)), ((), ())), "highest", "float32"),
       lambda x, y: np.float32(x).T @ np.float32(y).T, [[(3, 2), (4, 3)]], ("bfloat16", "int8")),
    Op("lax.dot", lax.dot, np.dot, [[(2, 3), (3, 4)], [(3,), (3,)], [(3,), (3, 0)]], FEW),
    Op("lax.batch_matmul", lax.batch_matmul, np.matmul, [[(2, 2, 3), (2, 3, 4)]], FEW),
    Op("lax.ragged_dot", lambda x, y: lax.ragged_dot(x, y, np.int32([2, 0, 1])),
       lambda x, y: np.concatenate([x[:2] @ y[0], x[2:3] @ y[2], 0 * x[3:] @ y[0]]),
       [[(4, 2), (3, 2, 5)]], FEW),
    same("matmul", [[(2, 1, 2, 3), (4, 3, 5)], [(3,), (2, 3, 4)], [(2, 2, 3), (3,)], [(3,), (3,)],
                    [(2, 3), (4, 3, 2)], [(1, 2, 3), (0, 3, 2)], [(1, 2, 3), (1, 1, 3, 2)],
                    [(3, 1, 2, 2), (3, 4, 2, 2)]], NUMBER + BOOL),
    same("dot", [[(2, 3), (4, 3, 2)], [(), (2,)], [(2, 3), (3,)], [(2, 0), (0, 2)]]),
    same("tensordot", [[(2, 3, 4), (4, 2, 5)]], axes=([-1, 0], [0, 1])),
    same("tensordot", [[(2, 3, 4), (3, 4)]], ("float32",), "[count]"),
    same("inner", [[(2, 3), (4, 3)], [(), (2,)]]),
    same("outer", [[(2, 3), (2,)], [(), (0,)]]),
    same("vdot", [[(2, 3), (6,)], [(), ()]]),
    same("vecdot", [[(3, 2, 1), (3, 4)], [(0,), (0, 2)]], axis=0),
    Op("numpy.matvec", xnp.matvec, lambda a, x: (a @ x[..., None])[..., 0],
       [[(2, 1, 2, 3), (4, 3)], [(2, 3), (3,)]], FEW),
    Op("numpy.vecmat", xnp.vecmat, lambda x, a: (x.conj()[..., None, :] @ a)[..., 0, :],
       [[(4, 3), (2, 1, 3, 2)], [(3,), (3, 2)]], FEW),
    same("kron", [[(2, 3), (2, 1, 2)], [(), (2,)], [(0,), (2, 2)]]),
    same("cross", [[(3, 2), (2, 3)], [(3,), (3,)]], axisa=0, axisc=0),
    same("trace", [[(3, 2, 4)], [(0, 2, 2)]], offset=-1, axis1=2, axis2=0),
    einsum("bij,bjk->bki", [(2, 3, 4), (2, 4, 2)], [(1, 3, 4), (2, 1, 2)], dtypes=FEW + BOOL),
    einsum("...ij,j...", [(2, 1, 3, 4), (4, 5)], [(3, 4), (4,)]),
    einsum("iij,kjj->ik", [(2, 2, 3), (4, 3, 3)]),
    einsum("ii", [(3, 3)], [(0, 0)]),
    einsum("ab,bc,cd,b->da", [(2, 3), (3, 4), (4, 2), (3,)]),
    einsum("bA, ->", [(2, 3), ()]),
    einsum("bA", [(2, 3)]),
]  # fmt: skip
