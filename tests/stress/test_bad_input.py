"""Input that could end or hang the process. Each case runs in one of its own, under limits."""

import textwrap

import pytest
from support.checks import run_script

PRELUDE = """
import dataclasses, resource
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
import numpy as np, pytest
import xlafront as xf, xlafront.numpy as xnp

def refused(kind, words, f, *args):
    with pytest.raises(kind, match=words):
        xf.block_until_ready(f(*args))
    assert xf.jit(lambda x: x + 1)(np.ones(2)).tolist() == [2, 2]
"""

CASES = {
    "pytrees that contain themselves or nest without end": """
        class Node:
            children = ()
        xf.tree_util.register_pytree_node(Node, lambda n: (n.children, None), lambda *_: Node())
        items, table, node, deep = [], {}, Node(), 0.0
        items += [items, items]
        table.update(a={"parent": table, "x": 1.0}, b={"parent": table, "x": 1.0})
        node.children = [node, node]
        for _ in range(20_000):
            deep = [deep]
        same = lambda x: x
        uses = [
            xf.tree.leaves, xf.tree.leaves_with_path,
            lambda x: xf.tree.map(same, x, is_leaf=callable),
            xf.jit(same), xf.grad(same), xf.vmap(same), xf.device_put,
            lambda x: xf.jit(lambda: x)(), lambda x: xf.lax.scan(lambda *x: x, x, length=1),
        ]
        for tree in items, table, node, deep:
            for use in uses:
                refused(RecursionError, "contains itself", use, tree)
        deep = 1.0
        for _ in range(700):
            deep = [deep]
        assert xf.tree.leaves(xf.jit(same)(deep)) == [1]
    """,
    "absurd shapes": """
        exhausted = xf.errors.JaxRuntimeError, "RESOURCE_EXHAUSTED"
        for power in 34, 36, 40, 59:
            refused(*exhausted, xnp.ones, 2**power)
            rolled = lambda x: xf.lax.fori_loop(0, x, lambda i, y: y[::-1] + i, xnp.ones(2**power))
            refused(*exhausted, xf.jit(lambda x: rolled(x)[5]), 3)
        refused(*exhausted, lambda x: x[:, None] * x, xnp.ones(2**20))
        refused(ValueError, "too large", xnp.zeros, (2**40, 2**40))
        refused(ValueError, "64 axes", xnp.zeros, (1,) * 65)
        refused(TypeError, "negative", xnp.zeros, (2, -3))
    """,
    "absurd counts": """
        x = xnp.arange(4.0)
        assert xnp.diff(x, 2**62).shape == (0,)
        assert xf.jit(lambda x: xf.lax.reduce_precision(x, 2**70, 2**70))(x).tolist() == x.tolist()
        refused(MemoryError, None, xnp.array_split, x, 2**40)
        headless = xnp.ones((1, 2, 0, 4))
        refused(ValueError, "K divides N", xf.nn.dot_product_attention, *[headless] * 3)
    """,
    "strides and padding that would overflow": """
        x, lax = xnp.arange(4.0), xf.lax
        for big in 2**40, 2**63 - 1, 2**70:
            for f, want in [
                (lambda x: lax.slice(x, [1], [4], [big]), [1]),
                (lambda x: lax.pad(x, 7.0, [(big, -big, 0)]), [7, 7, 7, 7]),
                (lambda x: lax.pad(x, 7.0, [(-big, -2 * big - 2, big)]), [7, 1]),
            ]:
                assert f(x).tolist() == xf.jit(f)(x).tolist() == want
            refused(ValueError, "below 2", lax.reduce_window, x, 0.0, lax.add, [1], [big], "VALID")
    """,
    "buffers that are gone or elsewhere": """
        xf.config.update("num_cpu_devices", 2)
        add, x = xf.jit(xnp.add, donate_argnums=0), xnp.ones(100_000)
        compiled = xf.jit(xnp.sin).lower(x).compile()
        add(x, x)
        twice = lambda x: add(x, x)
        for use in xnp.sin, compiled, np.asarray, xf.device_put, twice, np.from_dlpack:
            refused(RuntimeError, "deleted", use, x)
        here, there = (xf.device_put(np.ones(3), device) for device in xf.devices())
        refused(ValueError, "incompatible devices", add, here, there)
        assert here.tolist() == [1, 1, 1]
        refused(TypeError, "100000", compiled, here)
    """,
    "wrong results of callbacks": """
        like = np.zeros(1000, np.float32)
        for wrong in like[:1], like.astype("int8"), None, [like, like], "text", object():
            call = lambda x: xf.pure_callback(lambda _: wrong, like, x)
            refused((TypeError, ValueError, RuntimeError), "callback", xf.jit(call), 1.0)
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_a_clear_error_and_then_business_as_usual(case):
    assert run_script(PRELUDE + textwrap.dedent(CASES[case]) + "print('alive')") == "alive\n"
