"""What reverse mode stores. Compiled memory is XLA's own figure, in activations."""

import functools
import re

import numpy as np
import pytest
from support.checks import assert_close, check_derivatives

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront.ad_checkpoint import checkpoint_name, print_checkpoint_plan, print_saved_residuals

f32, policies = np.float32, xf.checkpoint_policies
W = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0].astype(f32)
X = np.linspace(-1, 1, 1024 * 16, dtype=f32).reshape(1024, 16)


def layers(w, x, count=32):
    for _ in range(count):
        x = xnp.sin(x @ w)
    return x


def looped(w, x, count=100, **options):
    return lax.scan(lambda x, _: (xnp.sin(x @ w), None), x, length=count, **options)[0]


def gradient_and_memory(f):
    compiled = xf.jit(xf.grad(lambda w, x: f(w, x).mean())).lower(W, X).compile()
    return compiled(W, X), compiled.memory_analysis().temp_size_in_bytes / X.nbytes


plain = functools.cache(gradient_and_memory)


def residual_shapes(f, *args):
    return sorted(x.shape for x in xf.tree.leaves(xf.vjp(f, *args)[1]))


def assert_fits(f, reference, activations):
    gradient, memory = gradient_and_memory(f)
    assert_close(gradient, plain(reference)[0], 1e-4)
    assert memory <= activations < plain(reference)[1]


def test_recursive_checkpoints_need_logarithmic_memory():
    def halves(count, w, x):
        if count == 1:
            return layers(w, x, 1)
        half = functools.partial(halves, count // 2)
        return half(w, xf.checkpoint(half)(w, x))

    assert_fits(functools.partial(halves, 32), layers, 5 + 5)


@pytest.mark.parametrize("checkpoints", [1, 7])
def test_scan_keeps_about_as_many_carries_as_asked(checkpoints):
    assert_fits(functools.partial(looped, checkpoints=checkpoints), looped, checkpoints + 5)


def test_a_while_loop_keeps_32_carries():
    f = lambda w, x: lax.while_loop(
        lambda c: c[0] < 100, lambda c: (c[0] + 1, layers(w, c[1], 1)), (0, x)
    )[1]
    assert_fits(f, looped, 32 + 5)


@pytest.mark.parametrize(
    ("steps", "slots", "optimal"), [(10, 3, 15), (37, 2, 176), (100, 5, 316), (6, 1, 15)]
)
def test_replays_are_binomial_optimal(steps, slots, optimal):
    calls = []
    counted = xf.custom_jvp(lambda x: xf.pure_callback(lambda v: calls.append(1) or v, x, x))
    counted.defjvp(lambda xs, ts: (counted(xs[0]), ts[0]))
    step = lambda c, _: (counted(xnp.sin(c)), None)
    _, pull = xf.vjp(lambda x: lax.scan(step, x, length=steps, checkpoints=slots)[0], f32(1))
    assert len(calls) == steps
    pull(f32(1))
    assert len(calls) - steps == optimal


@pytest.mark.parametrize(
    ("f", "activations"), [(layers, 30), (layers, 12), (looped, 110), (looped, 12)]
)
def test_a_memory_budget_is_met(f, activations):
    assert_fits(xf.checkpoint(f, memory_budget=activations * X.nbytes), f, activations)


def test_a_budget_reaches_into_nested_loops_and_calls():
    nested = lambda w, x: lax.scan(
        lambda x, _: (xf.jit(looped, static_argnums=2)(w, x, 50), None), x, length=2
    )[0]
    assert_fits(xf.checkpoint(nested, memory_budget=20 * X.nbytes), looped, 20)


def test_an_impossible_budget_names_the_smallest():
    short = lambda w, x: layers(w, x, 6)
    with pytest.raises(ValueError, match="smallest budget") as caught:
        xf.checkpoint(short, memory_budget=10)(W, X)
    least = int(re.search(r"can meet is (\d+)", str(caught.value))[1])
    with pytest.raises(ValueError, match=str(least)):
        xf.checkpoint(short, memory_budget=least - 1)(W, X)
    assert_close(gradient_and_memory(xf.checkpoint(short, memory_budget=least))[0], plain(short)[0])


def test_the_plan_is_printed_by_source_line(capsys):
    print_checkpoint_plan(xf.checkpoint(layers, memory_budget=20 * X.nbytes), W, X)
    summary, line = capsys.readouterr().out.splitlines()
    assert float(re.search(r"about (\S+) extra", summary)[1]) < 1
    assert f"test_memory.py:{layers.__code__.co_firstlineno + 2}" in line and "recomputed" in line


def test_a_budget_composes_with_effects_vmap_and_higher_orders(log):
    def f(x):
        for _ in range(6):
            x = xnp.sin(x) * x + 0.5
        log(x.size)
        return lax.scan(lambda c, _: (xnp.cos(c) * x, None), x, length=9)[0]

    with xf.enable_x64():
        budgeted = xf.checkpoint(f, memory_budget=8 * 3 * 8)
        xf.grad(lambda x: budgeted(x).sum())(np.ones(3))
        assert log == [3]
        check_derivatives(xf.vmap(budgeted), [np.linspace(0, 1, 6).reshape(2, 3)])


def two_layers(w, x):
    return xnp.sin(checkpoint_name(xnp.sin(x @ w), "hidden")[:, :8] @ w[:8, :4])


@pytest.mark.parametrize(
    ("policy", "widths"),
    [
        (None, [16]),
        (policies.dots_saveable, [4, 16, 16]),
        (policies.dots_with_no_batch_dims_saveable, [4, 16, 16]),
        (policies.save_only_these_names("hidden"), [16, 16]),
        (policies.save_any_names_but_these("hidden"), [16]),
        (policies.everything_saveable, [4, 8, 16, 16]),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, xf.jit], ids=["plain", "jit"])
def test_policies(policy, widths, wrap):
    f = xf.checkpoint(wrap(two_layers), policy=policy)
    assert [shape[1] for shape in residual_shapes(f, W, X) if shape[0] == 1024] == widths
    assert_close(*(xf.grad(lambda w: g(w, X).mean())(W) for g in (f, two_layers)))


def test_a_policy_sees_into_scan():
    f = xf.checkpoint(functools.partial(looped, count=3), policy=policies.dots_saveable)
    assert residual_shapes(f, W, X) == [(3, 1024, 16), (16, 16), (1024, 16)]


def test_print_saved_residuals(capsys):
    print_saved_residuals(
        xf.checkpoint(two_layers, policy=policies.save_only_these_names("hidden")), W, X
    )
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["f32[16,16] from the argument w", "f32[1024,16] from the argument x"]
    assert lines[2].startswith("f32[1024,16] named 'hidden' from") and len(lines) == 3


def test_scan_never_stacks_what_is_invariant():
    layer = xf.jit(lambda w, x: xnp.tanh(x @ xnp.sin(w)))
    f = lambda w, x: lax.scan(lambda c, _: ((c[0], layer(c[0], c[1])), None), (w, x), length=3)[0][
        1
    ]
    assert (3, 16, 16) not in residual_shapes(f, W, X)


def chain(x, y):
    for _ in range(6):
        x = xnp.sin(x) * y + xf.nn.relu(x)
    return lax.fori_loop(0, 3, lambda _, x: xnp.tanh(x), x)


def test_jarrett_saves_one_residual_per_differentiated_input(maybe_jit):
    x, y = np.linspace(0.1, 1, 5), np.linspace(1, 2, 5)
    f = maybe_jit(xf.jarrett(chain))
    assert residual_shapes(f, x, y) == [(5,)] * 2
    assert residual_shapes(lambda x: f(x, y), x) == [(5,)]
    with xf.enable_x64():
        check_derivatives(xf.vmap(xf.jarrett(chain), (0, None)), [np.stack([x, y]), y[:1]])


def test_jarrett_differentiates_its_closure_and_reports_once(log):
    f = lambda x, k: xf.jarrett(lambda x: log(x) or k * x * x)(x).sum()
    assert_close(xf.grad(f, (0, 1))(f32([1, 2]), 3.0), (f32([6, 12]), 5.0))
    assert log == [[1, 2]]


@pytest.mark.parametrize("f", [xnp.cumsum, lambda x: x / x.sum(), xf.jit(lambda x: x[::-1])])
def test_jarrett_refuses_a_function_that_is_not_elementwise(f):
    with pytest.raises(TypeError, match="elementwise"):
        xf.jarrett(f)(xnp.ones(3))


def identity_with_rule(kind, linear):
    """The identity, with a symmetric linear map for its derivative."""
    if kind == "jvp":
        f = xf.custom_jvp(lambda x: x)
        f.defjvp(lambda xs, ts: (xs[0], linear(ts[0])))
    else:
        f = xf.custom_vjp(lambda x: x)
        f.defvjp(lambda x: (x, None), lambda _, ct: (linear(ct),))
    return f


PLACES = {
    "plain": lambda f: f,
    "jit": xf.jit,
    "loop": lambda f: lambda x: xf.lax.fori_loop(0, 1, lambda _, x: f(x), x),
    "branch": lambda f: lambda x: xf.lax.cond(True, f, lambda x: x, x),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_jarrett_follows_a_rule_that_mixes_elements(kind, place):
    center = PLACES[place](identity_with_rule(kind, lambda t: t - t.mean()))
    loss = lambda x: xf.jarrett(lambda x: center(x) ** 2)(x).sum()
    with pytest.warns(UserWarning, match="mixes elements"):
        assert_close(xf.grad(loss)(f32([1, 2, 3])), f32([-2, 0, 2]))


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_jarrett_saves_one_residual_with_elementwise_rules(kind):
    triple = identity_with_rule(kind, lambda t: 3 * t)
    f = xf.jarrett(lambda x: xf.nn.relu(triple(x)) ** 2 + xf.nn.softplus(x))
    x = f32([1, 2, 3])
    assert residual_shapes(f, x) == [(3,)]
    assert_close(xf.grad(lambda x: f(x).sum())(x), 6 * x + 1 / (1 + np.exp(-x)))
