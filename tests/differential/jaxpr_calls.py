"""One call of `lax` for each primitive that takes parameters, as text for either frontend."""

import numpy as np

OPERANDS = {
    "x": np.float32([[0.3, 0.5, 0.9], [0.8, 0.1, 0.4]]),
    "y": np.float32([[0.7, 0.2, 0.6], [0.5, 0.9, 0.3]]),
    "i": np.int32([[1, 0, 1], [0, 2, 1]]),
    "z": np.complex64([1 + 2j, 0.5j]),
    "m": np.float32([[4, 1], [1, 3]]),
    "k": np.int32(1),
    "rows": np.int32([[1], [0]]),
}
_UNARY = (
    "abs acos asin asinh atan atanh bessel_i0e bessel_i1e cbrt ceil cos cosh digamma erf erf_inv "
    "erfc exp exp2 expm1 floor is_finite lgamma log log1p logistic neg round rsqrt sign sin sinh "
    "sqrt square stop_gradient tan tanh"
)
_BINARY = "add atan2 complex div eq ge gt igamma igammac le lt max min mul ne nextafter pow rem sub"
_BITS = "bitwise_and bitwise_or bitwise_xor shift_left shift_right_arithmetic shift_right_logical"
_GATHER = "lax.GatherDimensionNumbers((1,), (0,), (0,))"
_SCATTER = "lax.ScatterDimensionNumbers((1,), (0,), (0,))"
CALLS = [
    *[f"lax.{name}(x)" for name in _UNARY.split()],
    *[f"lax.{name}(x, y)" for name in _BINARY.split()],
    *[f"lax.{name}(i, i)" for name in _BITS.split()],
    *[f"lax.{name}(i)" for name in ("bitwise_not", "clz", "population_count")],
    *[f"lax.{name}(z)" for name in ("real", "imag", "conj")],
    *[f"lax.reduce_{name}(x, (1,))" for name in ("sum", "prod", "max", "min")],
    *[f"lax.reduce_{name}(i, (0,))" for name in ("and", "or", "xor")],
    *[f"lax.cum{name}(x, 1, True)" for name in ("sum", "prod", "max", "min", "logsumexp")],
    *[f"lax.arg{name}(x, 1, np.int32)" for name in ("max", "min")],
    *[f"lax.scatter{name}(x, rows, y, {_SCATTER})" for name in ("", "_add", "_max", "_min")],
    f"lax.scatter_mul(x, rows, y, {_SCATTER}, unique_indices=True, mode='clip')",
    f"lax.gather(x, rows, {_GATHER}, (1, 3), mode='clip')",
    f"lax.gather(x, rows, {_GATHER}, (1, 3), mode='fill', fill_value=0)",
    "lax.integer_pow(x, 3)",
    "lax.polygamma(lax.ceil(x), y)",
    "lax.betainc(x, y, x)",
    "lax.clamp(np.float32(0.2), x, y)",
    "lax.select_n(i, x, y, x)",
    "lax.convert_element_type(x, np.float16)",
    "lax.bitcast_convert_type(x, np.int32)",
    "lax.reduce_precision(x, 5, 3)",
    "lax.broadcast_in_dim(x, (4, 2, 3), (1, 2))",
    "lax.reshape(x, (3, 2))",
    "lax.transpose(x, (1, 0))",
    "lax.rev(x, (1,))",
    "lax.slice(x, (0, 1), (2, 3), (1, 2))",
    "lax.slice(x, (0, 1), (2, 3))",
    "lax.pad(x, np.float32(7), [(1, 0, 0), (0, 1, 1)])",
    "lax.concatenate([x, y], 1)",
    "lax.split(x, (1, 2), 1)",
    "lax.broadcasted_iota(np.int32, (2, 3), 1)",
    "lax.dynamic_slice(x, (k, k), (1, 2), allow_negative_indices=False)",
    "lax.dynamic_update_slice(x, m, (k, k), allow_negative_indices=False)",
    "lax.dot_general(x, y, (((1,), (1,)), ((), ())), 'highest', np.float32)",
    "lax.conv_general_dilated(lax.reshape(x, (1, 2, 3)), lax.reshape(m, (1, 2, 2)), (1,), 'SAME')",
    "lax.sort((x, i), 1, True, 1)",
    "lax.top_k(x, 2)",
    "lax.fft(z, lax.FftType.FFT, (2,))",
    "lax.reduce_window(x, -np.inf, lax.max, (1, 2), (1, 1), 'VALID')",
    "lax.reduce_window(x, 0.0, lax.add, (1, 2), (1, 1), 'SAME')",
    "lax.optimization_barrier((x, y))",
    "lax.linalg.cholesky(m, symmetrize_input=False)",
    "lax.linalg.triangular_solve(m, x, left_side=True, lower=True)",
    "lax.linalg.lu(m)",
    "lax.linalg.eigh(m, symmetrize_input=False)[1]",
    "lax.linalg.svd(m, compute_uv=False)",
    "lax.linalg.qr(m)",
    "jax.ad_checkpoint.checkpoint_name(x, 'name')",
    "jax.jit(lambda v: lax.mul(v, y))(x)",
    "jax.checkpoint(lambda v: lax.mul(v, y))(x)",
    "lax.scan(lambda c, v: (lax.add(c, v), lax.mul(c, y[0])), y[1], x, reverse=True)",
    "lax.while_loop(lambda v: lax.lt(v, k), lambda v: lax.add(v, k), lax.neg(k))",
    "lax.switch(k, [lax.sin, lax.cos], x)",
    "lax.reduce(x, np.float32(0), lambda a, b: lax.add(lax.abs(a), lax.abs(b)), (1,))",
    "jax.nn.relu(x)",
]
