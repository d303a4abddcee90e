"""The negative binomial distribution."""

from xlafront._src.library.scipy.stats.counts import NBINOM as _FUNCTIONS
from xlafront._src.values.exports import guard_exports as _guard_exports

logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]

_guard_exports(globals())
