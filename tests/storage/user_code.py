"""A user's functions and classes. `released.pickle` names them, so they keep their place."""

import dataclasses

import xlafront as xf


@xf.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: object
    name: str = dataclasses.field(metadata={"static": True})


def power(x, n):
    return x**n


@xf.jit
def decorated(x):
    return x + 1


def double(x):
    return 2 * x


def double_jvp(primals, tangents):
    return double(*primals), 5 * tangents[0]


def double_forward(x):
    return double(x), None


def double_backward(_, cotangent):
    return (7 * cotangent,)
