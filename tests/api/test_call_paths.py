"""A jitted function that is called often gets a path of its own, and no program can tell."""

import dataclasses
import functools
import gc
import weakref

import numpy as np
import pytest
from support.checks import assert_close

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.api.staging import call_path


@pytest.fixture(autouse=True)
def early_paths(monkeypatch):
    monkeypatch.setattr(call_path, "CALLS_BEFORE_WRITING", 1)


def warm(f, *args, **kwargs):
    """Call `f` until a path takes such a call."""
    paths = list(f._executables._paths)
    while f._executables._paths == paths:
        f(*args, **kwargs)
    return f


def general_calls(f):
    return sum(entry.calls for entry in f._executables.values())


X = np.arange(3, dtype="f4")
OPERANDS = [
    *[xnp.asarray(X), xnp.ones(3, "int32"), xnp.full(3, 2.0), xnp.ones(2), xnp.float32(2)],
    *[xf.device_put(X, xf.devices()[-1]), X, X[::-1], X.astype("f8"), X.astype("i8"), X > 0],
    *[X.astype(">f4"), X.astype("c16"), X.astype(xnp.bfloat16), np.ones((3, 2), "f4").T],
    *[np.ones(20_000, "f4"), np.array(2.0), np.float64(2), np.int8(2), 1, 2, True, 1j],
    *[1.5, -0.0, 0.0, float("nan"), 1e300, -(2**31), [1.0], (1.0,), {"a": X}, {"b": X}, None],
    {"a": [X, 2, xnp.ones(3)]},
]


@pytest.mark.parametrize("x64", [False, True])
def test_any_operand_after_any_other(x64):
    fun = lambda x, *, y: (x, y + 1)
    types = lambda result: xf.tree.map(lambda x: (xf.typeof(x), x.sharding), result)
    with xf.enable_x64(x64):
        general = xf.jit(fun)
        wants = [general._call_slowly(general._parse([x], {"y": 1}), (), {}) for x in OPERANDS]
        for model in OPERANDS:
            f = warm(xf.jit(fun), model, y=1)
            before = general_calls(f)
            f(model, y=1)
            assert general_calls(f) == before
            path = f._executables.first
            for x, want in zip(OPERANDS, wants):
                path.__globals__["miss"] = lambda *args, **kwargs: None
                if (got := path(f, (x,), {"y": 1})) is not None:
                    assert types(got) == types(want), (model, x)
                    assert_close(got, want, signed_zeros=True)


def test_mistakes_are_reported_as_ever():
    f = warm(xf.jit(lambda x, n: x * n), xnp.ones(2), 3)
    with pytest.raises(OverflowError, match="does not fit in int32"):
        f(xnp.ones(2), 2**31)
    with pytest.raises(TypeError, match="argument n of"):
        f(xnp.ones(2), "3")
    (x := xnp.ones(2)).delete()
    with pytest.raises(RuntimeError, match="has been deleted"):
        f(x, 3)


def test_a_numpy_operand_is_copied_during_the_call():
    x = np.zeros(1000, "f4")
    f = warm(xf.jit(lambda x: x), x)
    results = []
    for i in range(50):
        x[:] = i
        results.append(f(x))
    assert [float(y.sum()) for y in results] == [1000 * i for i in range(50)]


def test_static_arguments_differ_by_type_and_by_change():
    @dataclasses.dataclass(unsafe_hash=True)
    class Settings:
        scale: float

    f = warm(xf.jit(lambda x, n: x * n, static_argnums=1), xnp.ones((), int), 1)
    assert f(xnp.ones((), int), 1.0).dtype == "float32" and f(xnp.ones((), int), 2) == 2
    settings = Settings(2)
    g = warm(xf.jit(lambda s: s.scale, static_argnames="s"), s=settings)
    assert g(s=Settings(2)) == 2
    settings.scale = 3
    assert g(s=settings) == 3


def test_settings_and_transformations_are_seen():
    f = warm(xf.jit(lambda x: x * 2), 1.0)
    assert xf.grad(f)(1.0) == 2 and len(xf.make_jaxpr(lambda: f(1.0))().eqns) == 1
    with xf.enable_x64():
        assert f(1.0).dtype == "float64"
    with xf.disable_jit():
        assert type(f(1.0)) is float


def test_donation_deletes_the_operand_and_spares_its_aliases():
    f = xf.jit(lambda x, y: x + y, donate_argnums=0)
    x = xnp.zeros(4)
    for _ in range(5):
        old, x = x, f(x, xnp.ones(4))
        assert old.is_deleted()
    assert general_calls(f) == 1
    alias, view = x.ravel(), np.asarray(y := f(x + 0, x))
    assert f(x, xnp.ones(4))[0] == 6 and f(y, y)[0] == 20
    assert alias.tolist() == [5] * 4 and view.tolist() == [10] * 4


def test_effects_happen_once_for_each_call():
    seen = []
    f = warm(xf.jit(lambda x: xf.debug.callback(seen.append, x)), 0)
    seen.clear()
    f(1), f(2)
    assert seen == [1, 2]


def test_a_path_keeps_nothing_alive():
    table = xnp.ones(5)
    f = warm(xf.jit(lambda x, table=table: x * table), 1.0)
    references = weakref.ref(f), weakref.ref(f._executables.first)
    f.clear_cache()
    assert references[1]() is None
    warm(f, 1.0)
    gc.disable()
    try:
        del f
        assert references[0]() is None
    finally:
        gc.enable()


def test_a_wrapper_does_not_inherit_the_path_of_what_it_wraps():
    inner = warm(xf.jit(lambda x: x + 1), 1.0)
    assert xf.jit(functools.wraps(inner)(lambda x: inner(x) * 10))(1.0) == 20
    assert xf.jit(inner)(1.0) == 2


def test_wraps_leaves_a_jitted_function_its_own_code():
    inner = warm(xf.jit(lambda x: x + 1), 1.0)
    outer = functools.wraps(inner)(xf.jit(lambda x: 2 * inner(x)))
    assert outer(1.0) == 4


def test_the_call_method_outlives_its_name_and_its_paths():
    factor = [1]
    f = warm(xf.jit(lambda x: x * factor[0]), 1.0)
    call, factor[0] = f.__call__, 2
    f.clear_cache()
    del f
    assert call(1.0) == 2
    assert_close(call(X), 2 * X)
