"""The logistic distribution."""

from xlafront._src.library.scipy.stats.continuous import LOGISTIC as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

cdf = _FUNCTIONS["cdf"]
isf = _FUNCTIONS["isf"]
logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
ppf = _FUNCTIONS["ppf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
