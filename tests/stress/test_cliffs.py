"""The seeded part of the search for cost cliffs: planned memory, which needs no run."""

import pytest
from stress.cliffs import compiled, is_within, planned_bytes
from stress.everyday_programs import SHAPES, Program

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax
from xlafront._src.runtime import xla

# Every shape twice, and seeds at which a rewrite without its price is far over the allowance.
SEEDS = [*range(2 * len(SHAPES)), 26, 39, 43, 66, 178, 232, 233, 283, 556, 857]


@pytest.mark.parametrize("seed", SEEDS)
def test_memory_at_a_thousand_times_the_usual_size(seed):
    program = Program(seed, 1000, most_iterations=4)
    without, with_rewrites = (planned_bytes(compiled(program, on)) for on in (False, True))
    assert is_within("bytes", without, with_rewrites), str(program)


def scratch_bytes(f, *shapes):
    types = [xf.ShapeDtypeStruct(shape, "float32") for shape in shapes]
    return xf.jit(f).lower(*types).compile().memory_analysis().temp_size_in_bytes


def test_a_map_keeps_few_rows_of_scores():
    nearest = lambda queries, table: lax.map(lambda q: (table @ q).argmax(), queries)
    assert scratch_bytes(nearest, (50_000, 64), (100_000, 64)) < 32 << 20


def test_a_running_sum_of_products_needs_constant_memory():
    def step(_, state):
        x = xnp.sin(state[0]) + 1
        return x, state[1] + x.T @ x

    moments = lambda x: lax.fori_loop(0, 1_000_000, step, (x, xnp.zeros((512, 512))))
    assert scratch_bytes(moments, (8, 512)) < 32 << 20


STEPS = {
    "elementwise": lambda x, row: xnp.sin(x),
    "broadcast": lambda x, row: xnp.sin(x) * xnp.broadcast_to(row, x.shape),
    "reshape": lambda x, row: xnp.sin(x.ravel()).reshape(x.shape),
    "transpose": lambda x, row: xnp.sin(x.T).T,
    "reverse": lambda x, row: xnp.sin(x[::-1]),
    "small reduction": lambda x, row: xnp.sin(x) * row.sum(),
}


@pytest.mark.parametrize("kind", STEPS)
def test_residuals_that_xla_would_fuse_away_are_not_stored(kind):
    # On jaxlib 0.10, each reversal multiplies XLA's time to compile, for JAX too.
    steps = 16 if kind == "reverse" and xla.VERSION < (0, 11) else 60

    def simulate(x, row):
        for _ in range(steps):
            x = 0.5 * STEPS[kind](x, row) + 0.5 * x
        return (x**2).sum()

    assert scratch_bytes(xf.grad(simulate), (1000, 1000), (1000,)) < 32 << 20
