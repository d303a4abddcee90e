"""Student's t distribution."""

from xlafront._src.scipy.distributions import STUDENT as _FUNCTIONS

logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]
