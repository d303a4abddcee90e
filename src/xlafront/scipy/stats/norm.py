"""The normal distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.normal import cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf

_guard_exports(globals())
