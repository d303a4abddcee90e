"""Roots, exponentials, logarithms, and trigonometric and hyperbolic functions."""

import numpy as np

from xlafront._src.ops.elementwise import INEXACT, elementwise, unary

exp_p = elementwise("exp", INEXACT, np.exp, "exponential", lambda t, out, x: t * out)
log_p = elementwise("log", INEXACT, np.log, "log", lambda t, out, x: t / x)
sqrt_p = elementwise("sqrt", INEXACT, np.sqrt, "sqrt", lambda t, out, x: t * (0.5 / out))
sin_p = elementwise("sin", INEXACT, np.sin, "sine", lambda t, out, x: t * cos(x))
cos_p = elementwise("cos", INEXACT, np.cos, "cosine", lambda t, out, x: t * -sin(x))
tanh_p = elementwise("tanh", INEXACT, np.tanh, "tanh", lambda t, y, x: t * ((1 + y) * (1 - y)))

exp = unary(exp_p, "Elementwise exponential.")
log = unary(log_p, "Elementwise natural logarithm.")
sqrt = unary(sqrt_p, "Elementwise square root.")
sin = unary(sin_p, "Elementwise sine.")
cos = unary(cos_p, "Elementwise cosine.")
tanh = unary(tanh_p, "Elementwise hyperbolic tangent.")
