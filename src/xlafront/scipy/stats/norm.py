"""The normal distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.normal import (
    cdf as cdf,
    isf as isf,
    logcdf as logcdf,
    logpdf as logpdf,
    logsf as logsf,
    pdf as pdf,
    ppf as ppf,
    sf as sf,
)

_guard_exports(globals())
