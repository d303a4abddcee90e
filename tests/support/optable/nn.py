import numpy as np
from scipy import special

from support.optable import FLOAT, UNARY, Op, normal, positive
from xlafront import nn


def wide(rng, shape, dtype):
    return 3 * normal(rng, shape, dtype) if dtype != "bfloat16" else normal(rng, shape, dtype)


softplus = lambda x: np.logaddexp(x, 0)
elu = lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x))
ACTIVATIONS = {
    "celu": elu,
    "elu": elu,
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_silu": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "identity": lambda x: x,
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "log_sigmoid": special.log_expit,
    "mish": lambda x: x * np.tanh(softplus(x)),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "selu": lambda x: 1.05070098 * elu(x, 1.67326324),
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "softplus": softplus,
    "sparse_plus": lambda x: np.where(x > 1, x, np.maximum(x + 1, 0) ** 2 / 4),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
    "squareplus": lambda x: (x + np.hypot(x, 2)) / 2,
}
MASK = np.array([[True, False, True], [True, True, False]])
masked = lambda x: np.where(MASK, x, -np.inf)
standardized = lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def along(name, fun, reference, dtypes=FLOAT):
    return Op(f"nn.{name}", fun, reference, [[(2, 3)]], dtypes)


OPS = [
    *[
        Op(f"nn.{name}", getattr(nn, name), f, UNARY, FLOAT, wide)
        for name, f in ACTIVATIONS.items()
    ],
    along("celu-alpha", lambda x: nn.celu(x, 2.0), lambda x: 2 * elu(x / 2)),
    along("gelu-exact", lambda x: nn.gelu(x, False), lambda x: x * special.ndtr(x)),
    along("glu", lambda x: nn.glu(x, 0), lambda x: x[:1] * special.expit(x[1:])),
    along("softmax", nn.softmax, lambda x: special.softmax(x, -1)),
    along(
        "softmax-where", lambda x: nn.softmax(x, None, MASK), lambda x: special.softmax(masked(x))
    ),
    along("log_softmax", lambda x: nn.log_softmax(x, 0), lambda x: special.log_softmax(x, 0)),
    along(
        "logmeanexp",
        lambda x: nn.logmeanexp(x, 1, MASK),
        lambda x: np.log(np.exp(masked(x)).sum(1) / 2),
    ),
    along("standardize", nn.standardize, standardized, ("float32",)),
    along("standardize-stable", lambda x: nn.standardize(x, algorithm="stable"), standardized),
    Op("nn.log1mexp", nn.log1mexp, lambda x: np.log1p(-np.exp(-x)), UNARY, FLOAT, positive),
    Op(
        "nn.one_hot",
        lambda x: nn.one_hot(x, 5),
        lambda x: np.float32(x[..., None] == np.arange(5)),
        UNARY,
        ("int32", "uint8"),
    ),
]
