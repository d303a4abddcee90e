"""Ways to fill a new parameter array from a key."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.nn.initializers import (
    Initializer,
    constant,
    delta_orthogonal,
    glorot_normal,
    glorot_normal as xavier_normal,
    glorot_uniform,
    glorot_uniform as xavier_uniform,
    he_normal,
    he_normal as kaiming_normal,
    he_uniform,
    he_uniform as kaiming_uniform,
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

_guard_exports(globals())
