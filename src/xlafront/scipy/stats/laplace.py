"""The Laplace distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.distributions import LAPLACE as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
