"""The marks that `debug_key_reuse` puts on random keys. Each result is its operand, but unused."""

from typing import Any

from xlafront._src.core.primitive import Primitive

_IDENTITY: dict[str, Any] = {
    "infer": lambda key: key,
    "elementwise": True,
    "numpy": lambda key: key,
    "impl": lambda key: key._alias(),
    "lower": lambda ctx, out, key: key,
}

clone_p: Primitive = Primitive("clone_key", **_IDENTITY)
consume_p: Primitive = Primitive(
    "consume_key",
    # Recomputing a draw is no second use, and nor is a draw in a branch that `vmap` has masked.
    guard=lambda mask, args, params: clone_p.bind(*args),
    replay=lambda args, params, _: (consume_p.bind(*args), [], lambda xs, _: clone_p.bind(*xs)),
    **_IDENTITY,
)
