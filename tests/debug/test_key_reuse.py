import pytest

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax, random
from xlafront.errors import KeyReuseError

draw = random.normal


@pytest.fixture(autouse=True)
def watching():
    with xf.debug_key_reuse(True):
        yield


def splitting(key, _):
    key, own = random.split(key)
    return key, draw(own)


REUSED = {
    "twice": lambda key: draw(key) + random.uniform(key),
    "after split": lambda key: (random.split(key), draw(key)),
    "across jit": lambda key: (xf.jit(draw)(key), draw(key)),
    "mapped twice": lambda key: [xf.vmap(draw)(keys) for keys in [random.split(key)] * 2],
    "each step": lambda key: lax.scan(lambda c, _: (c, draw(key)), 0, length=2),
    "carried": lambda key: lax.while_loop(
        lambda c: c[0] < 0, lambda c: (draw(c[1]), c[1]), (0.0, key)
    ),
    "after a branch": lambda key: (lax.cond(True, draw, lambda _: 0.0, key), draw(key)),
    "one slice": xf.jit(lambda key: [draw(keys[1]) for keys in [random.split(key)] * 2]),
}
USED_ONCE = {
    "split": lambda key: sum(map(draw, random.split(key, 3))),
    "folded": lambda key: draw(random.fold_in(key, 0)) + draw(random.fold_in(key, 1)),
    "cloned": lambda key: draw(key) + draw(random.clone(key)),
    "raw": lambda key: sum(map(draw, [random.key_data(key)] * 2)),
    "scan": lambda key: draw(lax.scan(splitting, key, length=3)[0]),
    "branches": lambda key: xf.vmap(lambda p: lax.cond(p, draw, draw, key))(xnp.arange(2) > 0),
    "recomputed": lambda key: xf.grad(xf.checkpoint(lambda x: x * x * draw(key)))(1.0),
    "rejection": lambda key: random.beta(key, 0.5, 2.0),
}


@pytest.mark.parametrize("name", REUSED)
def test_reuse_is_found(name):
    for f in REUSED[name], xf.jit(REUSED[name]):
        with pytest.raises(KeyReuseError, match=r"used at .*test_key_reuse.*already consumed"):
            f(random.key(0))


@pytest.mark.parametrize("name", USED_ONCE)
def test_right_programs_give_the_same_numbers(name):
    f = xf.jit(USED_ONCE[name])
    found = f(random.key(0)).tolist()
    with xf.debug_key_reuse(False):
        assert f(random.key(0)).tolist() == found


def test_every_call_of_a_jitted_function_is_checked():
    f, key = xf.jit(draw), random.key(0)
    f(random.key(0)), f(key), draw(random.clone(key))
    with pytest.raises(KeyReuseError):
        f(key)
