"""Nothing piles up, and no cache keeps a user's array."""

import gc
import weakref

import numpy as np
import pytest
from support.checks import run_script

import xlafront as xf
import xlafront.numpy as xnp
from xlafront._src.backend import compile
from xlafront._src.base.caches import SizedCache

MEASURE = """
import gc, resource
import numpy as np, xlafront as xf, xlafront.numpy as xnp

def state():
    gc.collect()
    return np.array([len(gc.get_objects()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])

{}
for i in range(WARM_UP):
    step(i)
before = state()
for i in range(WARM_UP, WARM_UP + COUNT):
    step(i)
print(*(state() - before))
"""

TRAINING = """
@xf.jit(donate_argnums=0)
def descend(w, x):
    loss, slope = xf.value_and_grad(lambda w: (xnp.tanh(x @ w) ** 2).mean())(w)
    xf.debug.callback(lambda loss: None, loss)
    return w - 0.01 * slope, loss

w, key = xnp.ones((128, 128)), xf.random.key(0)
def step(i):
    global w
    w, loss = descend(w, xf.random.normal(xf.random.fold_in(key, i), (8, 128)))
    float(loss * 2)
"""

CLOSURES = """
def step(i):
    table = xnp.full(50_000, float(i))
    body = lambda c, _: (c + table[0], None)
    assert xf.jit(lambda x: xf.lax.scan(body, x, length=2)[0])(0.0) == 2 * i
"""


@pytest.mark.parametrize("body, count", [(TRAINING, 1000), (CLOSURES, 100)], ids=["steps", "jits"])
def test_memory_is_flat(body, count, scale):
    script = MEASURE.format(body).replace("WARM_UP", str(count * scale // 2))
    printed = run_script(script.replace("COUNT", str(count * scale)), timeout=120 + 10 * scale)
    objects, kibibytes = map(int, printed.split())
    print(f"{count * scale:,} rounds: {objects:,} objects and {kibibytes:,} KiB more")
    assert objects < 1000 and kibibytes < 8192


def test_executables_of_dead_functions_are_bounded_by_their_size(monkeypatch):
    monkeypatch.setattr(compile, "_loaded", SizedCache(200))

    def live():
        gc.collect()
        return len(xf.devices()[0].client.live_executables())

    before = live()
    for i in range(6):
        assert xf.jit(lambda x: sum(x * (i + k) for k in range(20)))(1) == 20 * i + 190
    assert 1 <= len(compile._loaded) <= 2 and live() - before <= 2


USES = {
    "argument": lambda x: xf.jit(xnp.sin)(x),
    "captured by jit": lambda x: xf.jit(lambda y: x * y)(2.0),
    "captured by scan": lambda x: xf.lax.scan(lambda c, _: (c * x, None), x, length=2),
    "captured by cond": lambda x: xf.jit(lambda p: xf.lax.cond(p, lambda: x, lambda: -x))(True),
    "captured by a loop": lambda x: xf.lax.while_loop(lambda c: c < 3, lambda c: c + x[0], 0.0),
    "differentiated": lambda x: xf.grad(lambda y: xf.checkpoint(xnp.sin)(x * y).sum())(x),
    "mapped": lambda x: xf.vmap(xf.jit(lambda y: y * x[0]))(x),
    "captured by a rule": lambda x: xf.jit(xf.grad(scaled_gradient(x)))(1.0),
    "captured by a callback": lambda x: xf.jit(lambda: xf.debug.callback(lambda: x))(),
    "captured by an eager callback": lambda x: xf.lax.fori_loop(
        0, 2, lambda i, c: xf.debug.callback(lambda: x), None
    ),
}


def scaled_gradient(x):
    f = xf.custom_vjp(lambda y: y)
    f.defvjp(lambda y: (y, None), lambda _, g: (g * x[0],))
    return f


@pytest.mark.parametrize("size", [3, 50_000])
@pytest.mark.parametrize("use", USES)
def test_an_array_is_freed_with_its_last_user(use, size):
    x = xnp.asarray(np.ones(size, np.float32))
    xf.block_until_ready(USES[use](x))
    alive = weakref.ref(x)
    del x
    gc.collect()
    gc.collect()  # A weak cache lets go of its values only once their keys are collected.
    assert alive() is None
