"""Where the differential tests find that xlafront differs from JAX 0.12.2, and why."""

# Each row of the table maps to the operand types for which it differs.
VALUES = {
    # Narrow integers accumulate in the default integer, as the Array API requires.
    "numpy.cumulative_prod": {"int8"},
    # With an odd integer period, the result is NumPy's.
    "numpy.unwrap": {"int32"},
    # JAX's series diverges below -1, where ours has SciPy's values.
    "special.hyp2f1": {"float32"},
}

WEAK = {"weak int32", "weak float32"}
COMPLEX = {"complex64"}
INTEGERS = {"bool", "uint8", "int32", "weak int32"}
_GROUPS = [
    # Weak operands give a weak result. In JAX they do so only if they are scalars.
    (WEAK, ["numpy.angles", "numpy.sinc", "numpy.i0", "numpy.heaviside", "numpy.logaddexp2"]),
    (WEAK, ["special.i1", "special.rel_entr", "special.kl_div", "norm.logpdf", "norm.pdf"]),
    (WEAK, [f"special.{name}" for name in (
        "beta", "betaincinv", "cosm1", "dawsn", "erfcinv", "exp1", "fresnel", "gammainccinv",
        "gammaincinv", "hyp1f1", "hyp2f1", "owens_t", "poch", "sici")]),
    (WEAK, ["stats.bernoulli", "stats.gumbel_r", "stats.pareto", "stats.poisson"]),
    (WEAK, ["stats.truncnorm"]),
    ({"weak float32"}, ["numpy.round", "special.expn", "special.spence"]),
    ({"weak float32"}, ["stats.betabinom", "stats.geom", "stats.nbinom"]),
    # Only the weakness of a result differs, and only if all operands are weak or boolean.
    (WEAK, ["lax.ragged_dot", "lax.dot_general[wide]", "numpy.gradient", "linalg.svd hermitian"]),
    (WEAK, ["numpy.polydiv", "lax.polynomial"]),
    ({"weak int32"}, ["lax.reduce_and", "lax.reduce_or", "lax.reduce_xor"]),
    ({"weak float32"}, ["linalg.polar by svd", "linalg.scipy.schur"]),
    ({"weak float32"}, ["scipy.linalg.eigh_tridiagonal"]),
    (WEAK, ["signal.detrend"]),
    ({"weak float32"}, ["linalg.scipy.hessenberg{'calc_q': True}[(4, 4)]"]),
    ({"bool"}, ["nn.mish", "nn.softplus"]),
    ({"bool"}, [f"stats.{name}" for name in (
        "bernoulli", "gennorm", "gumbel_r", "pareto", "poisson", "truncnorm", "vonmises",
        "wrapcauchy")]),
    # Complex operands raise an error where the function needs an order or a real number.
    (COMPLEX, ["lax.reduce_max", "lax.reduce_min", "lax.cumlogsumexp"]),
    (COMPLEX, ["nn.relu", "nn.relu6", "nn.hard_sigmoid", "nn.hard_silu"]),
    (COMPLEX, ["norm.logpdf", "norm.pdf", "special.owens_t"]),
    (COMPLEX, ["numpy.histogram", "numpy.histogram[counts]", "numpy.histogram_bin_edges"]),
    (COMPLEX, ["numpy.histogram2d", "numpy.histogramdd"]),
    # The result has the operands' precision, and the spread of complex numbers is real.
    ({"float16"}, ["special.owens_t"]),
    (COMPLEX, ["stats.sem"]),
    # Counts are too large for float16.
    ({"float16"}, ["numpy.histogramdd"]),
    # As in VALUES.
    ({"uint8"}, ["numpy.cumulative_prod"]),
    # The norm of integers is a float, as in NumPy.
    (INTEGERS, [f"linalg.numpy.vector_norm{{'ord': {order}, 'axis': (0, 2)}}[(2, 3, 2)]"
                for order in ("1", "3", "inf", "-inf")]),
]  # fmt: skip
TYPES = {
    name: set().union(*(types for types, names in _GROUPS if name in names))
    for _, group in _GROUPS
    for name in group
}


# Each row maps to the kinds of case in which a sharding differs, or `strict_shardings` refuses.
SHARDINGS = {
    # JAX leaves whole a result that has the shape of a split operand.
    "numpy.frexp": {"value", "vmap"},
    "numpy.histogram2d": {"vmap"},
    # JAX leaves the product whole, though its columns or lanes are split.
    "sparse.BCOO @": {"value", "vmap"},
    "sparse.BCSR @": {"vmap"},
    # JAX's rule goes by the positions of the axes, where ours goes by their roles.
    "numpy.reshape-F": {"value"},
    "conv layouts": {"value", "strict"},
    # The values are gathered along the split axis.
    "numpy.top_k": {"strict"},
    # On the way, the split axis has a size that its devices do not divide.
    "numpy.polyder": {"value", "strict"},
    "numpy.byteswap": {"strict"},
}
