"""The binomial distribution."""

from xlafront._src.scipy.distributions import BINOM as _FUNCTIONS

logpmf = _FUNCTIONS["logpmf"]
pmf = _FUNCTIONS["pmf"]
