import numpy as np

from optable import BINARY, INEXACT, UNARY, Op, positive
from xlafront import lax

OPS = [
    Op("lax.add", lax.add, np.add, BINARY, special=True),
    Op("lax.sub", lax.sub, np.subtract, BINARY, special=True),
    Op("lax.mul", lax.mul, np.multiply, BINARY, special=True),
    Op("lax.div", lax.div, np.divide, BINARY, INEXACT, special=True),
    Op("lax.sin", lax.sin, np.sin, UNARY, INEXACT, special=True),
    Op("lax.log", lax.log, np.log, UNARY, INEXACT, positive, special=True),
]
