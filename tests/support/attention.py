"""Attention and its gradient in NumPy's float64."""

import contextlib
import functools
import types
from unittest import mock

import numpy as np
from scipy import special

import xlafront as xf
from xlafront._src.library.nn.attention import planning, primitives


def sequences(batch, targets, sources, heads, key_heads, width, dtype=np.float32):
    """A query, a key, a value, and a cotangent for the result."""
    rng = np.random.default_rng(targets)
    rows, columns = (batch, targets, heads, width), (batch, sources, key_heads, width)
    return [rng.normal(size=shape).astype(dtype) for shape in (rows, columns, columns, rows)]


def allowed_pairs(
    targets,
    sources,
    mask=True,
    is_causal=False,
    local_window_size=(np.inf, np.inf),
    query_seq_lengths=np.inf,
    key_value_seq_lengths=np.inf,
):
    rows, columns = np.arange(targets)[:, None], np.arange(sources)
    left, right = np.broadcast_to(local_window_size, 2)
    allowed = mask & (rows - columns <= left) & (columns - rows <= (0 if is_causal else right))
    is_real = rows < np.reshape(query_seq_lengths, (-1, 1, 1, 1))
    return allowed & is_real & (columns < np.reshape(key_value_seq_lengths, (-1, 1, 1, 1))), is_real


def reference(query, key, value, ct, bias=None, scale=None, **masks):
    """The result, the residual, and the cotangents of the three sequences and of any bias."""
    group, scale = query.shape[2] // key.shape[2], scale or query.shape[3] ** -0.5
    q, k, v, ct = (np.float64(x).swapaxes(1, 2) for x in (query, key, value, ct))
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    allowed, is_real = allowed_pairs(q.shape[2], k.shape[2], **masks)
    scores = scale * q @ k.swapaxes(2, 3) + (0 if bias is None else np.float64(bias))
    scores = np.where(allowed, scores, -0.7 * float(np.finfo(np.float32).max))
    weights, ct = special.softmax(scores, -1), ct * is_real
    slopes = ct @ v.swapaxes(2, 3)
    slopes = allowed * weights * (slopes - (weights * slopes).sum(-1, keepdims=True))
    by_key_head = lambda x: x.reshape(len(x), -1, group, *x.shape[2:]).sum(2)
    cts = [scale * slopes @ k, by_key_head(scale * slopes.swapaxes(2, 3) @ q)]
    cts = [x.swapaxes(1, 2) for x in (*cts, by_key_head(weights.swapaxes(2, 3) @ ct))]
    if bias is not None:
        shared = tuple(axis for axis, size in enumerate(bias.shape) if size == 1)
        cts.append(slopes.sum(shared, keepdims=True))
    out, residual = weights @ v * is_real, special.logsumexp(scores, -1)
    return out.swapaxes(1, 2), residual.swapaxes(1, 2), cts


def with_gradient(query, key, value, ct, bias=None, **options):
    """What `reference` gives, from xlafront."""
    attend = lambda *xs: xf.nn.dot_product_attention(*xs, return_residual=True, **options)
    out, pull, residual = xf.vjp(attend, query, key, value, bias, has_aux=True)
    return out, residual, pull(ct)


def _as_lowered(fun, *args, uses_cudnn, **params):
    """What one CPU, or cuDNN, is given for an equation."""
    module = types.SimpleNamespace(target=types.SimpleNamespace(device_count=1))
    cpu = types.SimpleNamespace(platform="cpu", module=module)
    way = planning.plan_for(cpu, args[0].aval, args[1].aval, params["spec"])
    return fun(
        *args, way="cudnn" if uses_cudnn and fun is not primitives._push_forward else way, **params
    )


@contextlib.contextmanager
def uncompiled():
    """Run attention's equations step by step on NumPy. XLA needs a second for each program."""
    steps = {
        primitives.attention_p: primitives._attend,
        primitives.tangent_p: primitives._push_forward,
        primitives.cotangent_p: primitives._pull_back,
    }
    with contextlib.ExitStack() as stack, xf.disable_jit():
        for primitive, fun in steps.items():
            impl = functools.partial(_as_lowered, fun)
            stack.enter_context(mock.patch.object(primitive, "impl", impl))
        yield
