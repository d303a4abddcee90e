"""Ordinary differential equations."""

from xlafront._src.library.scipy.ode import odeint as odeint
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
