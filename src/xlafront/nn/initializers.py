"""Ways to fill a new parameter array from a key."""

from xlafront._src.nn.initializers import (
    Initializer,
    constant,
    delta_orthogonal,
    glorot_normal,
    glorot_uniform,
    he_normal,
    he_uniform,
    lecun_normal,
    lecun_uniform,
    normal,
    ones,
    orthogonal,
    truncated_normal,
    uniform,
    variance_scaling,
    zeros,
)
from xlafront._src.nn.initializers import glorot_normal as xavier_normal
from xlafront._src.nn.initializers import glorot_uniform as xavier_uniform
from xlafront._src.nn.initializers import he_normal as kaiming_normal
from xlafront._src.nn.initializers import he_uniform as kaiming_uniform
