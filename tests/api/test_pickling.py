"""Public functions and enums can be sent to other processes, as in a model's configuration."""

import enum
import inspect
import pickle

import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.base.config import local

MODULES = [xf, xf.lax, xf.lax.linalg, xnp, xnp.linalg, xf.nn, xf.nn.initializers, xf.random]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_functions_classes_and_enums_come_back_as_themselves(module):
    public = [value for name, value in vars(module).items() if not name.startswith("_")]
    members = [member for x in public if isinstance(x, enum.EnumMeta) for member in x]
    values = [x for x in public if inspect.isfunction(x) or inspect.isclass(x)] + members
    assert values and [x for x in values if pickle.loads(pickle.dumps(x)) is not x] == []


@pytest.mark.parametrize("f", [xf.nn.relu, xf.nn.relu6, xf.nn.log1mexp, xf.scipy.special.expi])
def test_a_function_that_is_an_object_in_jax_takes_no_self_and_is_pickled_by_name(f):
    class Layer:
        activation = f

    assert Layer().activation(2.0) == f(2.0) == xf.jit(f)(2.0)
    assert pickle.loads(pickle.dumps(f)) is f


def test_the_state_that_wrappers_read_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(local)) is local
