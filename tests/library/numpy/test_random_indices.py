"""Random index expressions, read and updated, against NumPy."""

import numpy as np
import pytest

import xlafront as xf

UPDATES = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def random_item(rng, sizes, block):
    """One item for the leading axes of `sizes`, and how many it uses."""
    size, kind = sizes[0], rng.choice(7, p=[0.3, 0.15, 0.1, 0.2, 0.05, 0.1, 0.1])
    if kind == 0 or not size:
        bound = lambda: None if rng.random() < 0.5 else int(rng.integers(-size - 1, size + 2))
        return slice(bound(), bound(), [None, None, 1, 2, -1, -2, 3][rng.integers(7)]), 1
    if kind == 1:
        return int(rng.integers(-size, size)), 1
    if kind == 2:
        return np.asarray(rng.integers(-size, size), np.int32), 1
    if kind == 3:
        shape = [n if rng.random() < 0.7 else 1 for n in block[rng.integers(len(block)) :]]
        dtype = np.dtype(rng.choice(["int32", "int8", "uint8", "uint32"]))
        return rng.integers(-size * (dtype.kind == "i"), size, shape).astype(dtype), 1
    if kind == 4:
        return rng.integers(-size, size, block[-1]).tolist(), 1
    if kind == 5:
        count = int(rng.integers(0, min(len(sizes), 2) + 1))
        return np.asarray(rng.random(sizes[:count]) < 0.7), count
    return None, 0


def random_case(rng):
    while True:
        shape = tuple(rng.choice([0, 1, 2, 3, 4, 5], rng.integers(5), p=[0.02, 0.08] + [0.225] * 4))
        block = [(2,), (3,), (2, 3), (2, 1), (3, 2), (0,)][rng.integers(6)]
        items, axis, dots = [], 0, False
        while axis < len(shape) and rng.random() < 0.9:
            if not dots and rng.random() < 0.15:
                items.append(...)
                dots, axis = True, axis + int(rng.integers(len(shape) - axis + 1))
            else:
                item, used = random_item(rng, shape[axis:], block)
                items.append(item)
                axis += used
        x = rng.integers(-9, 10, shape).astype(np.float32)
        index = items[0] if len(items) == 1 and rng.random() < 0.5 else tuple(items)
        try:
            selected = x[index]
        except IndexError:
            continue
        values_shape = selected.shape[rng.integers(selected.ndim + 1) :]
        method = ["set", "set", *UPDATES][rng.integers(7)]
        return x, index, method, rng.integers(-3, 4, values_shape).astype(np.float32)


def expected(x, index, method, values):
    flat = np.arange(x.size).reshape(x.shape)[index]
    result = x.flatten()
    write = np.put if method == "set" else UPDATES[method].at
    write(result, flat.ravel(), np.broadcast_to(values, flat.shape).ravel())
    return x[index], result.reshape(x.shape)


def run(x, index, method, values):
    def operand(item):
        integer = isinstance(item, np.ndarray) and item.dtype != bool
        return xf.lax.add(item, np.zeros((), item.dtype)) if integer else item

    x = xf.lax.reshape(x, x.shape)
    index = tuple(map(operand, index)) if isinstance(index, tuple) else operand(index)
    return x[index], getattr(x.at[index], method)(values)


def check(case, got):
    for result, want in zip(got, expected(*case)):
        np.testing.assert_array_equal(np.asarray(result), want, repr(case), strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_eagerly(seed):
    rng = np.random.default_rng(seed)
    for _ in range(500):
        case = random_case(rng)
        check(case, run(*case))


def test_under_jit():
    rng = np.random.default_rng(4)
    cases = [random_case(rng) for _ in range(120)]
    run_all = lambda xs: [run(x, *case[1:]) for x, case in zip(xs, cases)]
    compiled = xf.jit(run_all, compiler_options={"xla_backend_optimization_level": 0})
    for case, got in zip(cases, compiled([case[0] for case in cases])):
        check(case, got)


def test_gradients_count_the_reads_and_the_surviving_writes():
    rng = np.random.default_rng(5)
    for _ in range(300):
        x, index, _, values = random_case(rng)
        flat = np.arange(x.size).reshape(x.shape)[index]
        (read, written), pull = xf.vjp(lambda x, v: run(x, index, "set", v), x, values)
        x_ct, values_ct = pull((np.ones_like(read), np.ones_like(written)))
        reads = np.bincount(flat.ravel(), minlength=x.size).reshape(x.shape)
        np.testing.assert_array_equal(x_ct, reads + (reads == 0))
        sources = np.full(x.size, -1)
        labels = np.arange(values.size).reshape(values.shape)
        np.put(sources, flat.ravel(), np.broadcast_to(labels, flat.shape).ravel())
        survivors = np.bincount(sources[sources >= 0], minlength=values.size)
        np.testing.assert_array_equal(values_ct, survivors.reshape(values.shape))
