"""The normal distribution."""

from xlafront._src.library.scipy.normal import (
    cdf as cdf,
    isf as isf,
    logcdf as logcdf,
    logpdf as logpdf,
    logsf as logsf,
    pdf as pdf,
    ppf as ppf,
    sf as sf,
)
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
