"""Compile the op table, the demo and sharded programs for an accelerator that is not here.

Nothing runs. An operation may be refused with an error that names the platform; any other
failure is a fault, and makes the exit status 1.
"""

import argparse
import functools
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in ("src", "tests", "examples")]

import char_transformer as demo  # noqa: E402
import numpy as np  # noqa: E402
from support.optable import all_ops  # noqa: E402

import xlafront as xf  # noqa: E402
import xlafront.numpy as xnp  # noqa: E402
from xlafront import P, lax, random  # noqa: E402
from xlafront.experimental import io_callback, topologies  # noqa: E402
from xlafront.experimental.layout import Layout, with_layout_constraint  # noqa: E402
from xlafront.experimental.xla_metadata import set_xla_metadata, xla_metadata_call  # noqa: E402

TOGETHER = 32  # Cases per compilation. A group that fails is halved until the culprit is alone.


class Case(NamedTuple):
    name: str
    fun: Callable[..., Any]
    args: Sequence[Any]


def on(where: Any, values: Any) -> Any:
    """The types of some arrays, as if they were on a device or sharded."""
    return xf.tree.map(lambda x: xf.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), values)


def pullback(fun: Callable[..., Any], *args: Any) -> Any:
    inexact = lambda x: xnp.issubdtype(x.dtype, xnp.inexact)
    outs, pull = xf.vjp(lambda *xs: list(filter(inexact, xf.tree.leaves(fun(*xs)))), *args)
    return list(filter(inexact, pull(outs)))


def table_cases(device: Any) -> Iterator[Case]:
    for op in all_ops():
        operands = lambda dtype, op=op: on(device, op.operands(op.shapes[0], dtype))
        for dtype in op.dtypes:
            yield Case(f"{op.name} at {dtype}", op.fun, operands(dtype))
        if op.order and "float32" in op.dtypes and op.shapes[0]:
            backward = functools.partial(pullback, op.fun)
            yield Case(f"{op.name}, backward", backward, operands("float32"))


def with_state(x: Any) -> Any:
    total = xf.new_ref(x)
    total[0] += lax.optimization_barrier(x[1])
    xf.debug.check(x.sum() > 0, "a sum of {}", x.sum())
    return xf.freeze(total)


def pooled(x: Any) -> Any:
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def other_cases(device: Any) -> Iterator[Case]:
    """What the table leaves out: loops, state, samplers, and a few operations and options."""
    x, images = on(device, [np.zeros(shape, np.float32) for shape in [(8, 8), (8, 32, 32, 16)]])
    doubled = lambda x: lax.while_loop(lambda x: x.sum() < 9, lambda x: x + xnp.sin(x), x)
    step = xf.checkpoint(lambda carry, row: (xnp.tanh(carry * row), carry))
    backward = {
        "while_loop": doubled,
        "scan": lambda x: lax.scan(step, x[0], x),
        "cond": xf.vmap(lambda row: lax.cond(row[0] > 0, xnp.sin, doubled, row)),
        "state": with_state,
        "random.gamma": lambda x: random.gamma(random.key(0), x),
    }
    for name, fun in backward.items():
        yield Case(f"{name}, backward", functools.partial(pullback, fun), [x])
    yield Case("pooling, backward", functools.partial(pullback, pooled), [images])
    yield Case("pooling, forward mode", lambda x: xf.jvp(pooled, [x], [x]), [images])
    yield Case("gcd", lambda x: xnp.gcd(x.astype(int), 12), [x])
    yield Case("ormqr", lambda x: lax.linalg.ormqr(x, x[0], x), [x])
    yield Case("tridiagonal", lax.linalg.tridiagonal, [x])
    samplers = {
        "uniform": lambda key, x: random.uniform(key, x.shape, xnp.bfloat16),
        "normal": lambda key, x: random.normal(random.fold_in(key, 1), x.shape),
        "randint": lambda key, x: random.randint(key, x.shape, 0, 10),
        "binomial": lambda key, x: random.binomial(key, 20, x),
        "orthogonal": lambda key, x: random.orthogonal(key, 8),
    } | {name: getattr(random, name) for name in ("permutation", "categorical", "poisson", "t")}
    for name, sampler in samplers.items():
        draw = lambda x, sampler=sampler: sampler(random.key(x[0, 0].astype(int)), x)
        yield Case(f"random.{name}", draw, [x])
    for name in ("BF16_BF16_F32", "BF16_BF16_F32_X6"):
        product = functools.partial(xnp.dot, precision=name)
        yield Case(f"dot by {name}, backward", functools.partial(pullback, product), [x, x])


def large_model_cases(device: Any) -> Iterator[Case]:
    x = on(device, np.zeros((128, 128), "float32"))
    for impl in ("rbg", "unsafe_rbg"):

        def draw(x: Any, impl: str = impl) -> Any:
            with xf.default_prng_impl(impl):
                return xf.random.normal(xf.random.split(xf.random.PRNGKey(x.argmax()))[1], x.shape)

        yield Case(f"large models: raw keys of {impl}", draw, [x])
    typed = lambda x: xf.random.split(xf.random.key(x.argmax(), impl="rbg"))
    yield Case("large models: typed keys of rbg", typed, [x])
    for elements, scales, count in [
        (xnp.float8_e4m3fn, xnp.float8_e8m0fnu, 4),
        (xnp.float4_e2m1fn, xnp.float8_e4m3fn, 8),
    ]:
        pair = on(device, [np.zeros((2, 128, 128), elements), np.zeros((2, 128, count), scales)])
        product = lambda x, scales: xf.nn.scaled_matmul(x, x, scales, scales)
        yield Case(f"large models: scaled_matmul of {pair[0].dtype}", product, pair)
    summed = lax.RaggedDotDimensionNumbers((([0], [0]), ([], [])), [0], [])
    programs = {
        "ragged_dot_general": lambda x: lax.ragged_dot_general(x, x, x[0, :4].astype(int), summed),
        "composite": lax.composite(xnp.tanh, "my.tanh"),
        "layout constraint": lambda x: with_layout_constraint(x @ x, Layout((1, 0))) + x,
        "metadata": set_xla_metadata(a=1)(xla_metadata_call(xnp.tanh, b=2)),
    }
    for name, fun in programs.items():
        yield Case(f"large models: {name}", fun, [x])


def with_effects(x: Any) -> Any:
    def step(x: Any, _: None) -> tuple[Any, None]:
        xf.debug.print("{}", x.sum())
        return io_callback(np.sin, x, x, ordered=True) + xf.pure_callback(np.cos, x, x), None

    x = lax.while_loop(lambda x: x.sum() < 9, lambda x: step(x, None)[0], x)
    return lax.scan(step, x, None, length=3)[0]


def with_collectives(x: Any) -> Any:
    ring = [(i, (i + 1) % 2) for i in range(2)]
    x = lax.ppermute(lax.all_gather(x, "data", tiled=True), "model", ring)
    x = lax.all_to_all(x * lax.axis_index("model"), "model", 0, 1, tiled=True)
    x = lax.psum_scatter(xnp.sin(x), "data", tiled=True)
    return lax.pmean(x.sum(), ("data", "model")) + lax.pmax(x.max(), ("data", "model"))


def program_cases(devices: Sequence[Any]) -> Iterator[Case]:
    key, mesh = random.key(0), xf.make_mesh((2, 2), ("data", "model"), devices=devices)
    state, tokens = xf.eval_shape(lambda: demo.initial_state(key, 64)), np.zeros(1000, np.int32)
    train = functools.partial(demo.train, steps=10)
    yield Case("demo training", train, on(devices[0], (state, tokens, key)))
    sample = functools.partial(demo.sample, count=10)
    yield Case("demo sampling", sample, on(devices[0], (state.params, tokens[: demo.CONTEXT], key)))

    over = lambda *spec: xf.NamedSharding(mesh, P(*spec))
    split = lambda x: on(over(None, "model") if x.ndim == 2 else over(), x)
    windows = on(over("data"), np.zeros((8, demo.CONTEXT + 1), np.int32))
    yield Case("sharded step", xf.grad(demo.loss), (xf.tree.map(split, state.params), windows))
    x, by_hand = np.zeros((16, 128), np.float32), functools.partial(xf.shard_map, mesh=mesh)
    collectives = by_hand(with_collectives, in_specs=P("data", "model"), out_specs=P())
    yield Case("collectives", xf.value_and_grad(collectives), [on(over("data"), x)])
    matrices = on(over("data"), np.zeros((4, 8, 8), np.float32))
    factorize = lambda x: (xnp.linalg.qr(x), xnp.linalg.inv(x), xnp.linalg.eigh(x))
    yield Case("sharded factorizations", factorize, [matrices])
    yield Case("effects", with_effects, [on(devices[0], x)])
    yield Case("effects, sharded", with_effects, [on(over("data"), x)])
    for name, axes in [("manual", ()), ("partly manual", ("data",))]:
        effects = by_hand(with_effects, in_specs=P("data"), out_specs=P("data"), axis_names=axes)
        yield Case(f"effects, {name}", effects, [on(over("data"), x)])
    show_key = lambda key: xf.debug.print("{}", key)
    yield Case("effects on keys", show_key, [on(devices[0], key)])


def failures(cases: Sequence[Case], device: Any) -> Iterator[tuple[Case, Exception]]:
    everything = lambda operands: [c.fun(*args) for c, args in zip(cases, operands, strict=True)]
    try:
        with xf.default_device(device):
            xf.jit(everything).lower([case.args for case in cases]).compile()
    except Exception as error:
        if len(cases) == 1:
            yield cases[0], error
        else:
            yield from failures(cases[: len(cases) // 2], device)
            yield from failures(cases[len(cases) // 2 :], device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology", help="of at least four devices, such as h100:4 or v5e:2x2")
    parser.add_argument("words", nargs="*", help="only the cases whose name has one of these")
    parser.add_argument("--verbose", action="store_true", help="name each group before it starts")
    options = parser.parse_intermixed_args()
    connected = [name for _, name in socket.if_nameindex() if name != "lo"]
    if connected and not options.topology.startswith("h100"):
        parser.error("libtpu can contact a cloud metadata address: run this under `unshare -rn`")
    xf.config.update("jax_platforms", "cpu")
    devices = topologies.get_topology_desc(options.topology).devices
    wanted = lambda case: not options.words or any(word in case.name for word in options.words)
    sources = other_cases, large_model_cases, table_cases
    table = [case for source in sources for case in source(devices[0]) if wanted(case)]
    groups = [[case] for case in filter(wanted, program_cases(devices))]
    groups += [table[start : start + TOGETHER] for start in range(0, len(table), TOGETHER)]
    counts = {"refused": 0, "FAILED": 0}
    for group in groups:
        if options.verbose:
            print(f"compiling {group[0].name} .. {group[-1].name}", flush=True)
        for case, error in failures(group, devices[0]):
            clear = isinstance(error, NotImplementedError) and devices[0].platform in str(error)
            counts[verdict := "refused" if clear else "FAILED"] += 1
            print(f"{verdict}: {case.name}: {' '.join(str(error).split())[:300]}", flush=True)
    compiled = sum(map(len, groups)) - sum(counts.values())
    print(f"{devices[0].device_kind}: {compiled} compiled, {counts['refused']} refused, ", end="")
    print(f"{counts['FAILED']} failed")
    return int(counts["FAILED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
