"""Student's t distribution."""

from xlafront._src.base.strictness import guard_exports as _guard_exports
from xlafront._src.scipy.distributions import STUDENT as _FUNCTIONS

logpdf = _FUNCTIONS["logpdf"]
pdf = _FUNCTIONS["pdf"]

_guard_exports(globals())
