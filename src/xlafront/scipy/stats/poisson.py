"""The Poisson distribution."""

from xlafront._src.scipy.distributions import POISSON as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]
