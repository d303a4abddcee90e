"""The Laplace distribution."""

from xlafront._src.scipy.distributions import LAPLACE as _FUNCTIONS

cdf = _FUNCTIONS["cdf"]
logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
sf = _FUNCTIONS["sf"]
