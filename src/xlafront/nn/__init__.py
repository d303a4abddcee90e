"""Building blocks of neural networks."""

from typing import Any as _Any

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.nn.activations import (
    celu,
    elu,
    gelu,
    glu,
    hard_sigmoid,
    hard_silu,
    hard_silu as hard_swish,
    hard_tanh,
    identity,
    leaky_relu,
    log1mexp,
    log_sigmoid,
    mish,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    silu as swish,
    soft_sign,
    softplus,
    sparse_plus,
    sparse_sigmoid,
    squareplus,
)
from xlafront._src.nn.attention import dot_product_attention
from xlafront._src.nn.normalization import log_softmax, logmeanexp, one_hot, softmax, standardize
from xlafront._src.numpy.softmax import logsumexp
from xlafront._src.numpy.transcendental import tanh

_guard_exports(globals())


def __getattr__(name: str) -> _Any:
    return _load_submodule(__name__, name)
