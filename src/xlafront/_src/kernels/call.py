"""`pallas_call`: a loop over the grid, which cuts blocks, runs the kernel and writes them back.

The loop is an ordinary one, so batching, derivatives and effects need no rules of their own.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xlafront._src.api.flow.loops import fori_loop
from xlafront._src.api.trees import check_callable, flatten_operands
from xlafront._src.base.lists import cut
from xlafront._src.base.source import function_name
from xlafront._src.core.boundary import boundary
from xlafront._src.core.stage import stage
from xlafront._src.core.trace import Tracer
from xlafront._src.kernels.blocks import Blocks, GridSpec, no_block_spec
from xlafront._src.kernels.grid import at_point, indices_at
from xlafront._src.ops.effects.refs import new_ref_p
from xlafront._src.ops.parallel.variance import vary
from xlafront._src.ops.pointwise.elementwise import convert
from xlafront._src.ops.shape.broadcasting import filled
from xlafront._src.transforms.discharge import with_cells
from xlafront._src.values import dtypes, tree
from xlafront._src.values.array import Array
from xlafront._src.values.convert import typeof
from xlafront._src.values.types import ShapedArray


def zeros_for(specs: Any) -> tuple[list[Array], tree.PyTreeDef]:
    """An array for each leaf that has a shape and a dtype."""
    leaves, treedef = tree.flatten(specs)
    return [filled(ShapedArray(aval.shape, aval.dtype), 0) for aval in map(typeof, leaves)], treedef


def on_refs(fun: Callable[[list[Any]], Any], values: Sequence[Array]) -> tuple[Any, list[Array]]:
    """The result of `fun(refs)`, and the refs' final contents: the very value, if not written."""
    refs = [new_ref_p.bind(x) for x in values]
    return with_cells(lambda: fun(refs), refs, values)


def _grid_sizes(grid: Any) -> list[Any]:
    sizes = list(grid) if isinstance(grid, (tuple, list)) else [grid]
    sizes = [n if isinstance(n, Tracer) else operator.index(n) for n in sizes]
    if any(isinstance(n, int) and n < 0 for n in sizes):
        raise ValueError(f"The sizes of a grid cannot be negative, got {grid}.")
    return sizes


def _blocks_of(
    specs: Any, arrays: Sequence[Array], treedef: tree.PyTreeDef, what: str
) -> list[Blocks]:
    specs = tuple(specs) if isinstance(specs, list) else specs
    found, paths = (
        tree.broadcast_prefix(specs, treedef, f"The specs of {what}"),
        tree.leaf_paths(treedef),
    )
    return [Blocks(s, x.shape, what + p) for s, x, p in zip(found, arrays, paths, strict=True)]


def _homes(
    aliases: Mapping[int, int], inputs: Sequence[Array], outputs: Sequence[Array]
) -> dict[int, int]:
    """For each output that is an input, their positions among the inputs and outputs together."""
    if len(set(aliases.values())) < len(aliases):
        raise ValueError(f"input_output_aliases gives one output several inputs: {aliases}.")
    for i, j in aliases.items():
        exist = i in range(len(inputs)) and j in range(len(outputs))
        if not (exist and inputs[i].aval.matches(outputs[j].aval)):
            raise ValueError(
                f"Output {j} of pallas_call cannot start as input {i}: input_output_aliases pairs "
                "arrays of the same shape and dtype, by their positions."
            )
    return {len(inputs) + j: i for i, j in aliases.items()}


def _run_grid(
    run: Callable[[list[Any]], None],
    sizes: Sequence[Any],
    arrays: Sequence[Array],
    blocks: Sequence[Blocks],
    prefetched: tree.PyTreeDef,
    homes: Mapping[int, int],
) -> list[Array]:
    """The final contents of the arrays, of which the first are those that are `prefetched`.

    The blocks at a position that is in `homes` are cut from the array at another.
    """
    slots = [homes.get(i, i) for i in range(len(arrays))]
    for guest, home in homes.items():
        blocks[guest].share_array(blocks[home])

    def step(number: Array, state: dict[int, Array]) -> dict[int, Array]:
        indices = indices_at(convert(number, dtypes.int32), sizes)
        with at_point(indices, sizes):
            tables = prefetched.unflatten([state[i] for i in range(prefetched.num_leaves)])
            corners = [each.corner([*indices, *tables]) for each in blocks]
            before = list(map(Blocks.read, blocks, [state[i] for i in slots], corners))
            _, after = on_refs(run, before)
        state = dict(state)
        for each, i, old, new, at in zip(blocks, slots, before, after, corners, strict=True):
            if new is not old:
                state[i] = each.write(state[i], new, at)
        return state

    start = {i: blocks[i].padded(arrays[i]) for i in dict.fromkeys(slots)}
    state = fori_loop(0, math.prod(sizes), step, start)
    return [each.trimmed(state[i]) for each, i in zip(blocks, slots, strict=True)]


@boundary
def pallas_call(
    kernel: Callable[..., None],
    out_shape: Any,
    *,
    grid_spec: GridSpec | None = None,
    grid: Any = (),
    in_specs: Any = no_block_spec,
    out_specs: Any = no_block_spec,
    scratch_shapes: Any = (),
    input_output_aliases: Mapping[int, int] | None = None,
    debug: bool = False,
    interpret: object = False,
    name: str | None = None,
    compiler_params: object = None,
    cost_estimate: object = None,
    metadata: object = None,
) -> Callable[..., Any]:
    """Make a function that runs `kernel` once for each point of a grid, on blocks of its arrays.

    There is no native back end: XLA compiles a loop over the grid, on every platform.

    Args:
        kernel: takes a ref for each input, then each output, then scratch, and returns None.
        out_shape: a pytree of objects with a shape and a dtype. The items of a tuple or a list are
            separate arguments of the kernel.
        grid_spec: a `GridSpec`, in place of the next four arguments.
        grid: a size or a tuple of sizes, which may be traced. The last axis is the fastest.
        in_specs, out_specs: tree prefixes of `BlockSpec`s. By default a block is its whole array.
        scratch_shapes: a sequence, or a dict for keywords, of types of arrays that last from one
            point to the next.
        input_output_aliases: from an input's position to that of an output. The two are blocks of
            one array, a copy of the input, so a point sees what earlier ones wrote through either.
            Other outputs, and scratch, start as zeros.
        debug: print the kernel's jaxpr.
        name: for error messages; by default the kernel's.
        interpret, compiler_params, cost_estimate, metadata: for native back ends. They change
            nothing here.

    Returns:
        A function from the inputs, which are pytrees of arrays, to a pytree like `out_shape`.

    Example:
        >>> from xlafront.experimental import pallas as pl
        >>> def kernel(x_ref, out_ref):
        ...     out_ref[...] = x_ref[...] * pl.program_id(0)
        >>> pairs, x = pl.BlockSpec((2,), lambda i: i), xnp.ones(6, int)
        >>> print(pl.pallas_call(kernel, x, grid=3, in_specs=[pairs], out_specs=pairs)(x))
        [0 0 1 1 2 2]
    """
    check_callable(kernel, "pallas_call")
    spec, label = GridSpec(grid, in_specs, out_specs, scratch_shapes), name or function_name(kernel)
    if grid_spec is not None and spec != GridSpec():
        raise ValueError("With grid_spec, leave out grid, in_specs, out_specs and scratch_shapes.")
    spec, is_several = grid_spec or spec, isinstance(out_shape, (tuple, list))
    is_bare = not is_several and not isinstance(spec.out_specs, (tuple, list))

    @boundary
    def call(*args: Any) -> Any:
        count = spec.num_scalar_prefetch
        tables, table_tree = flatten_operands(args[:count], f"A prefetched input of {label}")
        inputs, in_tree = flatten_operands(args[count:], f"An input of {label}")
        inputs = [convert(x, x.dtype) for x in inputs]
        outputs, out_tree = zeros_for(tuple(out_shape) if is_several else (out_shape,))
        scratch, scratch_tree = zeros_for(spec.scratch_shapes)
        homes = _homes(input_output_aliases or {}, tables + inputs, outputs)
        output_specs = (spec.out_specs,) if is_bare else spec.out_specs
        blocks = [
            *_blocks_of(None, tables, table_tree, "the prefetched inputs"),
            *_blocks_of(spec.in_specs, inputs, in_tree, f"{label}'s inputs"),
            *_blocks_of(output_specs, outputs, out_tree, f"{label}'s outputs"),
            *_blocks_of(None, scratch, scratch_tree, "the scratch"),
        ]
        trees = table_tree, in_tree, out_tree, scratch_tree

        def run(refs: list[Any]) -> None:
            groups = cut(refs, *[each.num_leaves for each in trees[:-1]])
            *given, spare = map(tree.PyTreeDef.unflatten, trees, groups)
            extra, named = ((), spare) if isinstance(spare, dict) else (spare, {})
            bound = functools.partial(kernel, *sum(given, ()), *extra, **named)
            if debug:
                print(stage(lambda: bound() or [], []).jaxpr)
            if (returned := bound()) is not None:
                raise ValueError(
                    f"The kernel {label} must return None, and write its results to the refs of "
                    f"its outputs. It returned {returned!r:.60}."
                )

        varying = frozenset().union(*[x.aval.vma for x in tables + inputs])  # Inside `shard_map`.
        arrays = [vary(x, varying) for x in tables + inputs + outputs + scratch]
        final = _run_grid(run, _grid_sizes(spec.grid), arrays, blocks, table_tree, homes)
        results = final[len(tables + inputs) :][: len(outputs)]
        return tree.structure(out_shape).unflatten(results)

    return call
