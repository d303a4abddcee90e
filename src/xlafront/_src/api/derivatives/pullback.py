"""The function that `vjp` returns: a pytree of residuals, which can put gradients into refs."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol, Self

from xlafront._src.api.trees import flatten_operands
from xlafront._src.base.lists import Mask, drop, keep, merge
from xlafront._src.core.boundary import boundary
from xlafront._src.core.jaxpr import Jaxpr
from xlafront._src.core.primitive import Zero
from xlafront._src.core.stage import stage_with
from xlafront._src.ops.effects.refs import Ref, get_p, set_p
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.transforms.dce import prune
from xlafront._src.values import tree
from xlafront._src.values.types import ShapedArray


@dataclasses.dataclass(frozen=True)
class GradValue:
    """In `with_refs`: return this argument's gradient as an array."""


@dataclasses.dataclass(frozen=True)
class DontWant:
    """In `with_refs`: do not compute this argument's gradient."""


@dataclasses.dataclass(frozen=True)
class GradRef:
    """Stands for a gradient that went into a ref."""


@dataclasses.dataclass(frozen=True)
class DidntWant:
    """Stands for a gradient that was not computed."""


@dataclasses.dataclass(frozen=True)
class NotNeeded:
    """In `args_res`: the backward pass does not read this argument."""


@dataclasses.dataclass(frozen=True)
class NotSaveable:
    """In `args_res`: the backward pass reads this argument, which the caller must put back."""


for _empty in GradRef, DidntWant, NotNeeded, NotSaveable:
    tree.register_node(_empty, lambda x: ((), type(x)), lambda kind, _: kind())


class Derivative(Protocol):
    """A `Linearization`. The final contents of its ref arguments follow the results."""

    jaxpr: Jaxpr
    in_tree: Any
    out_tree: Any
    in_avals: tuple[ShapedArray, ...]
    nonzero_out: Mask

    def cotangents(self, given: Sequence[Any]) -> list[Any]: ...
    def pull_flat(self, residuals: Sequence[Any], cts: Sequence[Any]) -> Any: ...


@dataclasses.dataclass(frozen=True)
class _Outline:
    """The static part of a pullback.

    Attributes:
        sources: per residual, the leaf of the arguments that it is, or None for the next other one.
        is_ref: per leaf of the arguments.
    """

    derivative: Derivative
    sources: tuple[int | None, ...]
    is_ref: Mask


def per_leaf(prefix: Any, treedef: Any, what: str) -> list[bool]:
    """A flag for each leaf, from nested flags. Containers are matched by their lengths alone."""
    if isinstance(prefix, bool):
        return [prefix] * treedef.num_leaves
    entries, outline = tree.flatten(prefix, lambda x: x is not prefix)
    if outline == tree.LEAF or len(entries) != len(treedef.children()):
        raise ValueError(f"{what} has {prefix!r}, which is no bool and does not fit {treedef}.")
    pairs = zip(entries, treedef.children(), strict=True)
    return [flag for entry, child in pairs for flag in per_leaf(entry, child, what)]


class VJP:
    """A pullback. It takes a cotangent like the result, and gives one for each argument.

    Attributes:
        args_res: a list like the arguments, with those that the backward pass reads as they were.
        opaque_residuals: the other arrays that it reads.
    """

    structured_residuals: tuple[()] = ()

    def __init__(self, outline: _Outline, args_res: list[Any], opaque_residuals: list[Any]) -> None:
        self._outline, self.args_res, self.opaque_residuals = outline, args_res, opaque_residuals

    @classmethod
    def _of(
        cls,
        derivative: Derivative,
        residuals: Sequence[Any],
        primals: Sequence[Any],
        is_ref: Mask,
        saveable: Sequence[bool],
    ) -> Self:
        positions = {id(x): i for i, x in enumerate(primals) if not is_ref[i]}
        sources = tuple([positions.get(id(x)) for x in residuals])
        read = set(sources)
        saved = [
            NotNeeded() if i not in read else x if saveable[i] else NotSaveable()
            for i, x in enumerate(primals)
        ]
        others = keep(residuals, [i is None for i in sources])
        outline = _Outline(derivative, sources, is_ref)
        return cls(outline, list(derivative.in_tree.unflatten(saved)), others)

    jaxpr = property(lambda self: self._outline.derivative.jaxpr)
    in_tree = property(lambda self: self._outline.derivative.in_tree)
    out_tree = property(lambda self: self._outline.derivative.out_tree)

    @property
    def out_nzs(self) -> Any:
        """A pytree like the result, which says of each array whether its derivative is nonzero."""
        flags = self._outline.derivative.nonzero_out
        return self.out_tree.unflatten(flags[: self.out_tree.num_leaves])

    def replace(self, *, args_res: Any = None, opaque_residuals: Any = None) -> "VJP":
        """A copy with other residuals."""
        return VJP(
            self._outline,
            self.args_res if args_res is None else args_res,
            self.opaque_residuals if opaque_residuals is None else opaque_residuals,
        )

    def _residuals(self) -> list[Any]:
        saved, sources = self.in_tree.flatten_up_to(tuple(self.args_res)), self._outline.sources
        if lost := [i for i in sources if i is not None and type(saved[i]) is NotSaveable]:
            paths = ", ".join(f"args_res{tree.leaf_paths(self.in_tree)[i]}" for i in lost)
            raise ValueError(
                f"The backward pass needs arguments that saveable_args left out. Put them back "
                f"first, by assigning to {paths}."
            )
        others = iter(self.opaque_residuals)
        residuals = [next(others) if i is None else saved[i] for i in sources]
        return flatten_operands(residuals, "The pullback's residual")[0]

    @boundary
    def __call__(self, *cotangent: Any) -> tuple[Any, ...]:
        derivative = self._outline.derivative
        if any(self._outline.is_ref):
            return self._pull([GradValue()] * len(derivative.in_avals), *cotangent)
        return derivative.pull_flat(self._residuals(), derivative.cotangents(cotangent))

    def with_refs(self, *maybe_ct_refs: Any) -> "PullbackIntoRefs":
        """A pullback that adds gradients to refs, instead of returning them.

        Args:
            *maybe_ct_refs: a tree prefix of the arguments, whose leaves are a `Ref`,
                `ad.GradValue()` or `ad.DontWant()`. An argument that is a ref needs a ref, whose
                contents count as the cotangent of that argument's final contents.
        """
        wishes = tree.broadcast_prefix(maybe_ct_refs, self.in_tree, "The argument of with_refs")
        avals, paths = self._outline.derivative.in_avals, tree.leaf_paths(self.in_tree)
        for wish, aval, path in zip(wishes, avals, paths, strict=True):
            fits = isinstance(wish, Ref) and aval.kind in "fc" and wish.aval.contents.matches(aval)
            if not fits and not isinstance(wish, (GradValue, DontWant)):
                raise TypeError(
                    f"with_refs got {wish!r:.60} for the argument{path}, which is {aval}. Pass a "
                    "Ref of floats of that type, ad.GradValue() or ad.DontWant()."
                )
        return PullbackIntoRefs(self, wishes)

    def _pull(self, wishes: Sequence[Any], *cotangent: Any) -> tuple[Any, ...]:
        derivative, is_ref = self._outline.derivative, self._outline.is_ref
        given, residuals = derivative.cotangents(cotangent), self._residuals()
        for wish, aval in keep(zip(wishes, derivative.in_avals, strict=True), is_ref):
            if isinstance(wish, GradValue) and aval.kind in "fc":
                raise ValueError(
                    "The gradient with respect to a Ref must be accumulated into a ref. Bind one "
                    "with `with_refs`, as in pullback.with_refs(gradient_ref)(cotangent)."
                )
            given.append(get_p.bind(wish) if isinstance(wish, Ref) else Zero(aval))
        wanted = [not isinstance(wish, DontWant) for wish in wishes]
        pull = lambda: derivative.in_tree.flatten_up_to(derivative.pull_flat(residuals, given))
        if all(wanted):
            results = pull()
        else:  # Traced first, so that the work for the others can be dropped.
            needed = [
                w and a.kind in "fc" for w, a in zip(wanted, derivative.in_avals, strict=True)
            ]
            staged, traced = stage_with(lambda: (keep(found := pull(), needed), found), [])
            results = merge(needed, prune(staged)(), drop(traced, needed))
        for i, wish in enumerate(wishes):
            if isinstance(wish, Ref):
                total = results[i] if is_ref[i] else get_p.bind(wish) + results[i]
                set_p.bind(wish, convert(total, wish.dtype))
                results[i] = GradRef()
            elif not wanted[i]:
                results[i] = DidntWant()
        return derivative.in_tree.unflatten(results)

    def __repr__(self) -> str:
        return f"VJP(args_res={self.args_res}, opaque_residuals={self.opaque_residuals})"


@dataclasses.dataclass(frozen=True, eq=False)
class PullbackIntoRefs:
    """What `with_refs` returns. Its refs are among its leaves, so it may be passed to `jit`."""

    pullback: VJP
    wishes: Sequence[Any]

    @boundary
    def __call__(self, *cotangent: Any) -> tuple[Any, ...]:
        return self.pullback._pull(self.wishes, *cotangent)


def _flatten_bound(bound: PullbackIntoRefs) -> tuple[Any, tuple[Any, ...]]:
    markers = tuple([x if isinstance(x, (GradValue, DontWant)) else None for x in bound.wishes])
    return (bound.pullback, keep(bound.wishes, [x is None for x in markers])), markers


def _unflatten_bound(markers: tuple[Any, ...], children: Any) -> PullbackIntoRefs:
    refs = iter(children[1])
    return PullbackIntoRefs(children[0], [marker or next(refs) for marker in markers])


tree.register_node(
    VJP,
    lambda pullback: ((pullback.args_res, pullback.opaque_residuals), pullback._outline),
    lambda outline, children: VJP(outline, *children),
)
tree.register_node(PullbackIntoRefs, _flatten_bound, _unflatten_bound)
