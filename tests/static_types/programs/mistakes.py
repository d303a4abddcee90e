"""Mistakes that checkers must report. Both are set to fail on an `ignore` that hides nothing."""

import xlafront as xf
import xlafront.numpy as xnp
from xlafront import Array


def mistakes(x: Array) -> None:
    xf.gard(abs)  # type: ignore[attr-defined]
    xnp.sinn(x)  # type: ignore[attr-defined]
    xf.nn.sofmax(x)  # type: ignore[attr-defined]
    xf.lax.linalg.svdd(x)  # type: ignore[attr-defined]
    xf.scipy.specail.erf(x)  # type: ignore[attr-defined]
    x.summ()  # type: ignore[attr-defined]
    x.at[0].sett(1)  # type: ignore[attr-defined]
    x.sum(axes=0)  # type: ignore[call-arg]
    xnp.std(x, dof=1)  # type: ignore[call-arg]
    x[0] = 1  # type: ignore[index]
    print(x + "1")  # type: ignore[operator]
    xnp.zeros(3, 4)  # type: ignore[arg-type]
    xf.jit(head, static_argname="count")  # type: ignore[call-overload]
    xf.jit(head)(x)  # type: ignore[call-arg]
    xf.jit(head)(x, "two")  # type: ignore[arg-type]
    xf.vmap(head)(x, cuont=2)  # type: ignore[call-arg]
    xf.checkpoint(head)(x, 2, 3)  # type: ignore[call-arg]
    xf.custom_jvp(head)(x)  # type: ignore[call-arg]
    xf.custom_vjp(head)(x)  # type: ignore[call-arg]


def head(x: Array, count: int) -> Array:
    return x[:count]
