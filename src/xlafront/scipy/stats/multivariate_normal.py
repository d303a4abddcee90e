"""The multivariate normal distribution."""

from xlafront._src.library.scipy.multivariate_normal import logpdf as logpdf, pdf as pdf
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
