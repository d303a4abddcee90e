"""Building blocks of neural networks."""

import typing as _typing

from xlafront._src.base.modules import load_submodule as _load_submodule
from xlafront._src.library.nn.activations import (
    celu as celu,
    elu as elu,
    gelu as gelu,
    glu as glu,
    hard_sigmoid as hard_sigmoid,
    hard_silu as hard_silu,
    hard_tanh as hard_tanh,
    identity as identity,
    leaky_relu as leaky_relu,
    log1mexp as log1mexp,
    log_sigmoid as log_sigmoid,
    mish as mish,
    relu as relu,
    relu6 as relu6,
    selu as selu,
    sigmoid as sigmoid,
    silu as silu,
    soft_sign as soft_sign,
    softplus as softplus,
    sparse_plus as sparse_plus,
    sparse_sigmoid as sparse_sigmoid,
    squareplus as squareplus,
)
from xlafront._src.library.nn.attention.dot_product import (
    dot_product_attention as dot_product_attention,
)
from xlafront._src.library.nn.normalization import (
    log_softmax as log_softmax,
    logmeanexp as logmeanexp,
    one_hot as one_hot,
    softmax as softmax,
    standardize as standardize,
)
from xlafront._src.library.nn.quantized import (
    get_scaled_dot_general_config as get_scaled_dot_general_config,
    scaled_dot_general as scaled_dot_general,
)
from xlafront._src.library.nn.scaled import scaled_matmul as scaled_matmul
from xlafront._src.library.numpy.softmax import logsumexp as logsumexp
from xlafront._src.library.numpy.transcendental import tanh as tanh
from xlafront._src.values.exports import guard_exports as _guard_exports

hard_swish = hard_silu
swish = silu

_guard_exports(globals(), never_methods=("log1mexp", "relu", "relu6"))


if _typing.TYPE_CHECKING:  # These load on first use. With `__getattr__`, checkers accept any name.
    from xlafront.nn import initializers as initializers
else:

    def __getattr__(name: str) -> _typing.Any:
        return _load_submodule(__name__, name)
