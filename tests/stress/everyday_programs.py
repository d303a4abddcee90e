"""Random programs of the shapes that people write, for the search for cost cliffs.

A shape lists the usual values of its sizes. A program draws one value of each, and multiplies one
of them by 1, 10 or 1,000. A size called `count` is a number of Python iterations.
"""

import functools

import numpy as np

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import lax

SCALES = 1, 10, 1000
SHAPES = []
IMAGES = ("NHWC", "HWIO", "NHWC")


def shape(**sizes):
    """Registers `build(pick, **sizes) -> (function, *types of its arguments)`."""
    return lambda build: SHAPES.append((build, sizes)) or build


def floats(*sizes):
    return xf.ShapeDtypeStruct(sizes, "float32")


def rows_of(rows, *rest):
    """A single row has no axis of its own."""
    return rest if rows == 1 else (rows, *rest)


SUMMARIES = {
    "argmax": lambda y: y.argmax(-1),
    "logsumexp": lambda y: xf.nn.logsumexp(y, -1),
    "sum": lambda y: xnp.tanh(y).sum(),
    "slice": lambda y: xnp.tanh(y)[..., :3],
    "softmax": xf.nn.softmax,
}


@shape(length=(5, 50, 200), rows=(1, 1, 4, 16, 64), width=(4, 32, 128), outputs=(64, 256, 1000))
def scores(pick, length, rows, width, outputs):
    """A loop that exists so that only one row of scores is ever held."""
    summary, batch_size = pick(SUMMARIES), pick([None, None, 4])
    product = pick({"x @ w": lambda x, w: x @ w.T, "w @ x": lambda x, w: (w @ x.T).T})

    def run(xs, w):
        return lax.map(lambda x: summary(product(x, w)), xs, batch_size=batch_size)

    return run, floats(length, *rows_of(rows, width)), floats(outputs, width)


@shape(length=(5, 100, 1000), rows=(1, 8, 16), width=(32, 64, 256), count=(1, 1, 3))
def accumulator(pick, length, rows, width, count):
    """Running sums of outer products, of a state or of the data."""
    from_data = pick([False, True])

    def run(start, xs):
        def step(state, x):
            x = xnp.sin(x if from_data else state[0]) + 1
            return (x, [total + (x + i).T @ x for i, total in enumerate(state[1])]), None

        totals = [xnp.zeros((width, width))] * count
        return lax.scan(step, (start, totals), xs if from_data else None, length)[0]

    return run, floats(rows, width), floats(length, rows, width)


def _cell(kind, params, h, x):
    if kind == "joined":
        return xnp.tanh(xnp.concatenate([x, h], -1) @ params["joined"])
    if kind == "plain":
        return xnp.tanh(x @ params["input"] + h @ params["state"].T)
    keep, new = xnp.split(x @ params["input gates"] + h @ params["state gates"], 2, -1)
    return xf.nn.sigmoid(keep) * h + xnp.tanh(new)


def _cell_types(inputs, width):
    return {
        "joined": floats(inputs + width, width),
        "input": floats(inputs, width),
        "state": floats(width, width),
        "input gates": floats(inputs, 2 * width),
        "state gates": floats(width, 2 * width),
    }


CELLS = ["joined", "plain", "gated"]
RECURRENT = {"length": (8, 50, 200), "rows": (1, 4, 16), "inputs": (8, 64), "width": (32, 128)}


@shape(**RECURRENT, outputs=(10, 256))
def recurrent(pick, length, rows, inputs, width, outputs):
    kind, summary = pick(CELLS), pick({**SUMMARIES, "nothing": lambda y: None})
    wrap = pick({"plain": lambda f: f, "checkpoint": xf.checkpoint})

    def run(params, head, xs):
        def step(h, x):
            h = _cell(kind, params, h, x)
            return h, summary(h @ head)

        return lax.scan(wrap(step), xnp.zeros(rows_of(rows, width)), xs)

    xs = floats(length, *rows_of(rows, inputs))
    return run, _cell_types(inputs, width), floats(width, outputs), xs


@shape(**RECURRENT, outer=(4, 20))
def nested_loops(pick, length, rows, inputs, width, outer):
    """Chunks of a sequence, or steps of an optimizer, around a recurrence."""
    kind, loop = pick(CELLS), pick(["chunks", "checkpointed chunks", "descent", "map"])

    def chunk(params, h, xs):
        return lax.scan(lambda h, x: (_cell(kind, params, h, x), None), h, xs)[0]

    def run(params, xs):
        start = xnp.zeros(rows_of(rows, width))
        if loop == "map":
            return lax.map(lambda xs: chunk(params, start, xs), xs)
        if loop == "descent":
            slopes = xf.grad(lambda p, xs: chunk(p, start, xs).sum())
            step = lambda p, xs: (xf.tree.map(lambda p, g: p - 1e-3 * g, p, slopes(p, xs)), None)
            return lax.scan(step, params, xs)[0]
        step = lambda h, xs: (chunk(params, h, xs), None)
        return lax.scan(step if loop == "chunks" else xf.checkpoint(step), start, xs)[0]

    return run, _cell_types(inputs, width), floats(outer, length, *rows_of(rows, inputs))


@shape(length=(20, 200), rows=(1, 8), width=(32, 128), count=(2, 6))
def several_loops(pick, length, rows, width, count):
    """Recurrent layers on top of each other, or side by side."""
    kind, stacked = pick(CELLS), pick([False, True])

    def run(layers, xs):
        results = []
        for params in layers:
            step = lambda h, x: (_cell(kind, params, h, x),) * 2
            last, ys = lax.scan(step, xnp.zeros_like(xs[0]), xs)
            results.append(last)
            xs = ys if stacked else xs
        return results

    return run, [_cell_types(width, width)] * count, floats(length, *rows_of(rows, width))


def _adam(params, grads, means, squares):
    means = xf.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
    squares = xf.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, squares, grads)
    change = lambda p, m, v: p - 1e-3 * m / (xnp.sqrt(abs(v)) + 1e-8)
    return xf.tree.map(change, params, means, squares), means, squares


def _clipped(params, grads, *_):
    norm = xnp.sqrt(sum((g * g).sum() for g in grads))
    return [p - g / xnp.maximum(norm, 1) for p, g in zip(params, grads)]


UPDATES = {
    "scale": lambda params, *_: [x * 0.9 + 1 for x in params],
    "adam": _adam,
    "clipped": _clipped,
    "inner product": lambda xs, ys, *_: sum(xnp.vdot(x, y) for x, y in zip(xs, ys)),
    "norms": lambda xs, *_: xnp.stack([xnp.linalg.norm(x) for x in xs]),
    "normalize": lambda xs, *_: [(x - x.mean()) / (x.std() + 1) for x in xs],
    "flatten": lambda xs, *_: xnp.concatenate([xnp.tanh(x).ravel() for x in xs]),
}


@shape(count=(1, 10, 40, 100), size=(3, 64, 1000))
def many_leaves(pick, count, size):
    kinds = pick([[(size,)], [(size,), (size, 4)], [(size, 2), (size,), (), (3, size)]])
    leaves = [floats(*kinds[i % len(kinds)]) for i in range(count)]
    return pick(UPDATES), leaves, leaves, leaves, leaves


def _smoothed(xs):
    state, states = xs[0], []
    for x in xs:
        state = xnp.tanh(0.9 * state + x)
        states.append(state)
    return xnp.stack(states)


def _written(xs):
    for i in range(1, len(xs)):
        xs = xs.at[i].set(0.5 * xs[i - 1] + xs[i])
    return xs


ITERATIONS = {
    "sum": lambda xs: sum(abs(xs)),
    "maximum": lambda xs: functools.reduce(xnp.maximum, xs),
    "rows": lambda xs: xnp.stack([xnp.sin(x).sum() for x in xs]),
    "list": lambda xs: [2 * x for x in xs],
    "pairs": lambda xs: sum(((x - y) ** 2).sum() for x, y in zip(xs[1:], xs[:-1])),
    "horner": lambda xs: functools.reduce(lambda total, x: total * xs[0] * 0.1 + x, xs),
    "weighted": lambda xs: sum(xs[i] / (i + 1) for i in range(len(xs))),
    "smoothed": _smoothed,
    "written": _written,
}


@shape(count=(1, 10, 40, 100), size=(1, 1, 16, 1000))
def python_loop(pick, count, size):
    """`for x in xs`, over a traced array."""
    return pick(ITERATIONS), floats(count + 1, *([] if size == 1 else [size]))


LINKS = [
    lambda x, y: 0.5 * xnp.sin(x) + 0.5 * x,
    lambda x, y: xnp.tanh(x) * y,
    lambda x, y: 0.9 * x + 0.1,
    lambda x, y: xnp.where(x > y, x - y, x + 0.1),
    lambda x, y: x + 0.1 * (xnp.roll(x, 1) - x),
    lambda x, y: x - x.mean(),
]


@shape(count=(1, 10, 40, 100), size=(1, 128, 10_000))
def chain(pick, count, size):
    """An unrolled simulation, whose steps repeat or follow no pattern."""
    links = [LINKS[pick(range(len(LINKS)))] for _ in range(pick([1, 2, 3]))]
    order = np.arange(count) % len(links)
    if pick([False, False, True]):
        order = np.random.default_rng(0).permutation(order)

    def run(x, y):
        for index in order:
            x = links[index](x, y)
        return x

    return run, floats(size), floats(size)


def _attention(x, w):
    weights = xf.nn.softmax((x @ w[0]) @ (x @ w[1]).T)
    return x + weights @ (x @ w[2])


def _normalized(x, w):
    h = x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)
    return x + (xf.nn.silu(h @ w[0]) * (h @ w[1])) @ w[2]


LAYERS = {
    "dense": lambda x, w: xnp.tanh(x @ w[0]),
    "residual": lambda x, w: x + xf.nn.gelu(x @ w[0]) @ w[1],
    "gated": _normalized,
    "attention": _attention,
}


@shape(count=(1, 4, 12, 40), rows=(1, 8, 128), width=(4, 32, 128))
def layers(pick, count, rows, width):
    """Layers in a row, with their own weights or the same ones; or experts side by side."""
    layer, wiring = pick(LAYERS), pick(["own", "shared", "checkpoint", "experts"])

    def run(weights, x):
        if wiring == "experts":
            return sum(layer(x, w) for w in weights)
        for w in weights:
            apply = xf.checkpoint(layer) if wiring == "checkpoint" else layer
            x = apply(x, weights[0] if wiring == "shared" else w)
        return x

    return run, [[floats(width, width)] * 3] * count, floats(rows, width)


def _repeated(pick, count, operation, *types):
    """An operation, on several operands at once or on its own result."""
    in_a_row = pick([False, True])

    def run(xs, *rest):
        if not in_a_row:
            return [operation(x, *rest) for x in xs]
        x = xs[0]
        for _ in xs:
            x = x + xnp.resize(operation(x, *rest), x.shape).astype(x.dtype)
        return x

    return run, [types[0]] * count, *types[1:]


ALONG_AN_AXIS = {
    "sort": xnp.sort,
    "argsort": xnp.argsort,
    "median": xnp.median,
    "cumsum": xnp.cumsum,
    "cumprod": lambda x, axis: xnp.cumprod(xnp.cos(x), axis),
    "cummax": lax.cummax,
    "cumlogsumexp": lax.cumlogsumexp,
    "norm": lambda x, axis: xnp.sqrt((x * x).sum(axis)),
    "max": lambda x, axis: xnp.exp(x).max(axis),
    "softmax": xf.nn.softmax,
}


@shape(rows=(3, 100, 5000), columns=(3, 8, 64, 1000), count=(1, 1, 4))
def along_an_axis(pick, rows, columns, count):
    operation, axis = pick(ALONG_AN_AXIS), pick([0, 1])
    return _repeated(pick, count, lambda x: operation(x, axis), floats(rows, columns))


def _positive(a):
    return a @ a.mT + xnp.eye(a.shape[-1])


ON_MATRICES = {
    "product": lambda a: a @ a,
    "cholesky": lambda a: xnp.linalg.cholesky(_positive(a)),
    "solve": lambda a: xnp.linalg.solve(_positive(a), a),
    "triangular": lambda a: xf.scipy.linalg.solve_triangular(a + 3 * xnp.eye(a.shape[-1]), a),
    "leading axes": lambda a: xnp.einsum("bti,btj->ij", xnp.tanh(a), a),
}


@shape(batch=(300, 3000), count=(1, 1, 4))
def small_matrices(pick, batch, count):
    side = pick([2, 3, 4, 6, 8])
    return _repeated(pick, count, pick(ON_MATRICES), floats(batch, side, side))


@shape(batch=(1, 8), height=(8, 32), groups=(1, 1, 4, 16), count=(1, 1, 4))
def convolution(pick, batch, height, groups, count):
    inputs, outputs, taps = pick([1, 1, 3, 16]), pick([1, 2, 16]), pick([1, 3, 3, 5, 7])
    strides, spread = pick([((1, 1), None), ((1, 1), None), ((2, 2), None), ((1, 1), (2, 2))])
    padding = [(taps // 2, taps // 2)] * 2
    x, kernel = (batch, height, 16, groups * inputs), (taps, taps, inputs, groups * outputs)
    layout = pick([IMAGES, None])
    if layout is None:
        x, kernel = (x[0], x[3], x[1], x[2]), (kernel[3], kernel[2], taps, taps)

    def convolve(x, w):
        return lax.conv_general_dilated(x, w, strides, padding, spread, None, layout, groups)

    return _repeated(pick, count, convolve, floats(*x), floats(*kernel))


@shape(batch=(1, 8), height=(8, 32), channels=(1, 16), count=(1, 1, 4))
def pooling(pick, batch, height, channels, count):
    taps, stride, padding = pick([2, 3, 5]), pick([1, 2]), pick(["SAME", "VALID"])
    unit, combine = pick({"max": (-np.inf, lax.max), "sum": (0.0, lax.add)})
    window, strides = (1, taps, taps, 1), (1, stride, stride, 1)
    pool = lambda x: lax.reduce_window(xnp.tanh(x), unit, combine, window, strides, padding)
    return _repeated(pick, count, pool, floats(batch, height, 16, channels))


def _gradient(f):
    def total(args):
        results = [y for y in xf.tree.leaves(f(*args)) if y.dtype == np.float32]
        return sum(((y * y).sum() for y in results), 0.0)

    return lambda *args: xf.grad(total)(args)


class Program:
    """`function` takes arguments of `types`. `str` shows every choice that the seed made.

    Args:
        scale: multiplies one size. By default the seed chooses it.
        most_iterations: a `count` is cut down to it.
    """

    def __init__(self, seed, scale=None, most_iterations=1000):
        self._rng, self._choices = np.random.default_rng(seed), []
        build, usual = SHAPES[seed % len(SHAPES)]
        sizes = {name: int(self._rng.choice(values)) for name, values in usual.items()}
        drawn_scale = int(self._rng.choice(SCALES))
        sizes[self._rng.choice(list(sizes))] *= scale or drawn_scale
        if "count" in sizes:
            sizes["count"] = min(sizes["count"], most_iterations)
        self.function, *self.types = build(self._pick, **sizes)
        if self._pick(["value", "gradient"]) == "gradient":
            self.function = _gradient(self.function)
        self._description = f"{build.__name__} {sizes} {self._choices}".replace("'", "")

    def _pick(self, options):
        """One of a sequence, or one value of a dict."""
        choice = list(options)[self._rng.integers(len(options))]
        self._choices.append(choice)
        return options[choice] if isinstance(options, dict) else choice

    def arguments(self):
        def draw(like):
            values = self._rng.standard_normal(like.shape, np.float32)
            return xnp.asarray(
                values * np.float32(0.5 * like.shape[-1] ** -0.5 if like.ndim else 1)
            )

        return xf.tree.map(draw, self.types)

    def __str__(self):
        return self._description
