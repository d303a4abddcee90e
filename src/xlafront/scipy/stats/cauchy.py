"""The Cauchy distribution."""

from xlafront._src.library.scipy.stats.continuous import CAUCHY as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

cdf = _FUNCTIONS["cdf"]
isf = _FUNCTIONS["isf"]
logcdf = _FUNCTIONS["logcdf"]
logpdf = _FUNCTIONS["logpdf"]
logsf = _FUNCTIONS["logsf"]
pdf = _FUNCTIONS["pdf"]
ppf = _FUNCTIONS["ppf"]
sf = _FUNCTIONS["sf"]

_guard_exports(globals())
