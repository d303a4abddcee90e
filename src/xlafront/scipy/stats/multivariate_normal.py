"""The multivariate normal distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.multivariate_normal import logpdf as logpdf, pdf as pdf

_guard_exports(globals())
