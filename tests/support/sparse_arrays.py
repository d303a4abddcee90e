"""Sparse arrays with all that their format allows, beside the dense arrays that they stand for."""

import numpy as np

import xlafront as xf
from xlafront.experimental import sparse


def layouts(ndim):
    return [(b, d) for b in range(ndim + 1) for d in range(ndim + 1 - b)]


def untidy(shape, n_batch=0, n_dense=0, seed=0, dtype="float32", nse=6):
    """A `BCOO` with duplicates, negative indices and padding that is not zero, and its value.

    With an odd seed, all batches share their indices.
    """
    rng = np.random.default_rng(seed)
    batch, dense = shape[:n_batch], shape[len(shape) - n_dense :]
    sizes = np.array(shape[n_batch : len(shape) - n_dense], int)
    index_batch = (1,) * n_batch if seed % 2 else batch
    indices = rng.integers(-sizes, sizes, (*index_batch, nse, len(sizes)))
    indices[..., 1, :] = indices[..., 0, :]
    indices[..., 2, -1:] = sizes[-1:]
    data = rng.integers(-4, 5, (*batch, nse, *dense)).astype(dtype)
    value = np.zeros(shape, dtype)
    for at in np.ndindex(*batch, nse):
        index = np.broadcast_to(indices, (*batch, *indices.shape[-2:]))[at]
        if (index < sizes).all():
            value[(*at[:-1], *index)] += data[at]
    return sparse.BCOO((data, indices.astype(np.int32)), shape=shape), value


def dense(results):
    return xf.tree.map(sparse.todense, results, is_leaf=lambda x: isinstance(x, sparse.JAXSparse))
