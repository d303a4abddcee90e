"""The beta distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.distributions import BETA as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logcdf = _FUNCTIONS["logcdf"]
logpdf = _FUNCTIONS["logpdf"]
logsf = _FUNCTIONS["logsf"]
pdf = _FUNCTIONS["pdf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
