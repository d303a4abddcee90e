"""What checkers must say of arrays and array functions. It also runs."""

from typing import Any, assert_type

import numpy as np
import numpy.typing as npt

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import Array, lax
from xlafront.scipy import linalg, special, stats
from xlafront.typing import ArrayLike, DTypeLike

x = xnp.arange(1.0, 5.0)
n = xnp.arange(4)
m = xnp.eye(4) * 2
host: npt.NDArray[np.float32] = np.ones(4, np.float32)
key = xf.random.key(0)

# Operators, with every kind of operand.
assert_type(x + 1, Array)
assert_type(2.5 * x, Array)
assert_type(1j - x, Array)
assert_type(x / host, Array)
assert_type(x ** np.float32(2), Array)
assert_type(m @ x, Array)
assert_type(-abs(x), Array)
assert_type(~(x > 0) & (x == 2) | (x >= 1), Array)
assert_type(1 << n, Array)
assert_type(divmod(n, 2), tuple[Array, Array])
assert_type(round(x, 1), Array)
x += 1

# Indexing and iteration.
assert_type(x[0], Array)
assert_type(m[..., None, [0, 1]], Array)
assert_type(x.at[0].set(1), Array)
assert_type(x.at[n].add(host, mode="drop"), Array)
assert_type(x.at[1:].max(0.0).at[9].get(mode="fill", fill_value=0), Array)
assert_type(list(x), list[Array])
assert_type([10, 20][n[1]], int)

# Methods and attributes.
assert_type(x.sum(), Array)
assert_type(m.mean(axis=(0, 1), keepdims=True).T, Array)
assert_type(m.reshape(2, -1).transpose(1, 0).astype(xnp.int32), Array)
assert_type(x.block_until_ready(), Array)
assert_type(x.nonzero(), tuple[Array, ...])
assert_type(x.shape, tuple[int, ...])
assert_type(x.dtype, np.dtype[Any])
assert_type(x.sharding, xf.sharding.Sharding)
print(float(x[0]), f"{x[0]:.1f}", len(x), 2 in x, np.asarray(x), np.mean(x), x.tolist())

# Dtypes in each spelling, for us and for NumPy.
spellings: list[DTypeLike] = [xnp.bfloat16, np.float32, float, "int8", x.dtype, xnp.bool, None]
assert_type([xnp.zeros(3, dtype) for dtype in spellings], list[Array])
assert_type(xnp.float32(1), Array)
assert_type(xnp.result_type(x, 1), np.dtype[Any])
assert x.dtype == xnp.float32 and xnp.issubdtype(x.dtype, xnp.floating)
print(np.zeros(3, xnp.float32), np.zeros(3, x.dtype), xnp.finfo(xnp.float32).eps)


def scaled(value: ArrayLike, dtype: DTypeLike = xnp.float32) -> Array:
    return xnp.asarray(value, dtype) * xnp.pi


print(scaled(1), scaled(host), scaled(x, int))

# Functions, also through submodules that load on first use.
assert_type(xf.numpy.array([[1, 2], [3, 4]]), Array)
assert_type(xnp.maximum(host, 0), Array)
assert_type(xnp.add.reduce(x), Array)
assert_type(xnp.stack([x, host]), Array)
assert_type(xnp.einsum("ij,j->i", m, x), Array)
assert_type(xnp.percentile(x, [25, 75]), Array)
assert_type(xnp.fft.rfft(x, norm="ortho"), Array)
assert_type(xnp.roots(x), Array)
assert_type(xf.nn.softmax(x), Array)
assert_type(xf.nn.initializers.he_normal()(key, (2, 2)), Array)
assert_type(xf.random.normal(key, (2,), xnp.float32), Array)
assert_type(xf.random.bernoulli(key, 0.5), Array)
assert_type(xf.scipy.special.logsumexp(x), Array)
assert_type(special.gammaln(2.0), Array)
assert_type(stats.norm.logpdf(x, scale=2), Array)
assert_type(lax.add(x=x, y=x), Array)
assert_type(lax.cumsum(x, reverse=True), Array)
assert_type(xf.device_put(host), Array)
first, second = xf.random.split(key)
assert_type(first, Array)

# Results that depend on the arguments.
assert_type(xnp.where(x > 2, x, 0), Array)
assert_type(xnp.where(x > 2), tuple[Array, ...])
assert_type(xnp.unique(n), Array)
assert_type(xnp.unique(n, return_counts=True), tuple[Array, ...])
assert_type(xnp.linspace(0, 1, 5), Array)
assert_type(xnp.linspace(0, 1, retstep=True), tuple[Array, Array])
assert_type(xnp.atleast_2d(x), Array)
assert_type(xnp.atleast_2d(x, 1), tuple[Array, ...])
assert_type(xnp.average(x, returned=True), tuple[Array, Array])
assert_type(xnp.linalg.svd(m, compute_uv=False), Array)
assert_type(xnp.linalg.svd(m, full_matrices=False).S, Array)
assert_type(xnp.linalg.qr(m, mode="r"), Array)
assert_type(linalg.eigh(m), tuple[Array, Array])
assert_type(lax.sort(x), Array)
assert_type(lax.sort((x, n)), tuple[Array, ...])
q, r = xnp.linalg.qr(m)
assert_type(q @ r, Array)

print(x.addressable_shards[0].data.shape, xf.config.jax_enable_x64)
ref = xf.new_ref(x)
ref[0] += 1
ref.at[1:].set(0.0)
assert_type(ref[...], Array)
