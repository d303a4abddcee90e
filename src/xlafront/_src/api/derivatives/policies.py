"""Policies for `checkpoint`: which results to save instead of recomputing."""

from collections.abc import Callable, Iterable
from typing import Any

from xlafront._src.control.checkpoint import name_p
from xlafront._src.core.primitive import Primitive
from xlafront._src.ops.products.convolution import conv_general_dilated_p
from xlafront._src.ops.products.dot import dot_general_p
from xlafront._src.transforms.replay import Offloadable

# Primitives are compared with `==`, since the alias shows a policy its own objects for them.
Policy = Callable[..., bool | Offloadable]
Saveable, Recompute = True, False  # A policy's other answers, by JAX's names.


def everything_saveable(*_: Any, **params: Any) -> bool:
    """Save all, as if there were no checkpoint."""
    return True


def nothing_saveable(*_: Any, **params: Any) -> bool:
    """Recompute all. The default."""
    return False


def dots_saveable(prim: Primitive, *_: Any, **params: Any) -> bool:
    """Save matrix products and convolutions."""
    return prim in (dot_general_p, conv_general_dilated_p)


def dots_with_no_batch_dims_saveable(prim: Primitive, *_: Any, **params: Any) -> bool:
    """Save matrix products that have no batch axes: in a transformer, those with the weights."""
    return prim == dot_general_p and not params["dimension_numbers"][1][0]


def save_only_these_names(*names_which_can_be_saved: str) -> Policy:
    """Save the values with these names, and nothing else."""
    return lambda prim, *_, **params: prim == name_p and params["name"] in names_which_can_be_saved


def save_any_names_but_these(*names_not_to_save: str) -> Policy:
    """Save named values, except those with these names."""
    return lambda prim, *_, **params: prim == name_p and params["name"] not in names_not_to_save


def save_anything_except_these_names(*names_not_to_save: str) -> Policy:
    """Save all but the values with these names."""
    return lambda prim, *_, **params: prim != name_p or params["name"] not in names_not_to_save


def save_from_both_policies(policy_1: Policy, policy_2: Policy) -> Policy:
    """Save what either policy saves."""
    return lambda *args, **params: policy_1(*args, **params) or policy_2(*args, **params)


def offload_dot_with_no_batch_dims(offload_src: str, offload_dst: str) -> Policy:
    """Keep the results of products without batch axes in another memory, such as "pinned_host".

    They leave `offload_src`, which is "device", for `offload_dst` until the backward pass.
    """
    offloaded = Offloadable(offload_src, offload_dst)
    return lambda *args, **params: dots_with_no_batch_dims_saveable(*args, **params) and offloaded


def save_and_offload_only_these_names(
    *,
    names_which_can_be_saved: Iterable[str],
    names_which_can_be_offloaded: Iterable[str],
    offload_src: str,
    offload_dst: str,
) -> Policy:
    """Save some named values on the device, keep others in another memory, and recompute the rest.

    Args:
        names_which_can_be_saved, names_which_can_be_offloaded: no name may be in both.
        offload_src, offload_dst: memory kinds, such as "device" and "pinned_host".

    Returns:
        A policy for `checkpoint`.
    """
    saved, moved = set(names_which_can_be_saved), set(names_which_can_be_offloaded)
    if both := saved & moved:
        raise ValueError(f"{sorted(both)} cannot be both saved and offloaded.")
    answers: dict[str, bool | Offloadable] = dict.fromkeys(saved, True)
    answers |= dict.fromkeys(moved, Offloadable(offload_src, offload_dst))
    return lambda prim, *_, **params: prim == name_p and answers.get(params["name"], False)
