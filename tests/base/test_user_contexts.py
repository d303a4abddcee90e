import concurrent.futures

import pytest

import xlafront as xf


def test_a_function_is_traced_once_for_each_value():
    context, seen = xf.make_user_context("default"), []
    f = xf.jit(lambda: seen.append(context.value))
    for value in 1, True, 1, None:
        with context(value):
            f()
        f()
    context.set_global("new")
    f()
    assert list(map(repr, seen)) == ["1", "'default'", "True", "None", "'new'"]


def test_blocks_belong_to_their_thread_and_leave_other_contexts_alone():
    a, b = xf.make_user_context(0), xf.make_user_context(0)
    read = a(1)(lambda: (a.value, b.value))
    with b(2), concurrent.futures.ThreadPoolExecutor() as pool:
        b.set_global(3)
        assert (read(), pool.submit(read).result()) == ((1, 2), (1, 3))
    assert (a.value, b.value) == (0, 3)


def test_values_must_be_hashable():
    with pytest.raises(TypeError, match="must be hashable"):
        xf.make_user_context().set_global([])
