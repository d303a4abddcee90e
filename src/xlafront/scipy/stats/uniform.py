"""The uniform distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.distributions import UNIFORM as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
ppf = _FUNCTIONS["ppf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
