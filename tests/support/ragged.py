"""Cases of `ragged_dot_general`: the shapes of its three operands, and its dimension numbers."""

import numpy as np

CASES = {
    "free": ((7, 3), (4, 3, 2), (4,), ((([1], [1]), ([], [])), [0], [0])),
    "free, varying": ((3, 2, 7, 5), (3, 5, 4, 2), (5, 2, 4), ((([0], [0]), ([3], [1])), [2], [2])),
    "summed": ((7, 3), (7, 2), (4,), ((([0], [0]), ([], [])), [0], [])),
    "summed, varying": (
        (7, 3, 2, 5),
        (5, 2, 7),
        (5, 2, 4),
        ((([2, 0], [1, 2]), ([3], [0])), [0], []),
    ),
    "batch": ((7, 2, 3), (7, 3, 2), (4,), ((([2], [1]), ([0], [0])), [0], [])),
}


def operands(name):
    """The sizes leave some of the ragged axis over, and some groups empty."""
    x, y, sizes, _ = CASES[name]
    rng = np.random.default_rng(0)
    counts = rng.multinomial(6, [0.4, 0.1, 0.3, 0.2], sizes[:-1]).astype("int32")
    return rng.normal(size=x).astype("f"), rng.normal(size=y).astype("f"), counts
