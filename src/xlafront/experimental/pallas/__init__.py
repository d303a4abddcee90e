"""Kernels over a grid of blocks, in JAX's Pallas language. They run anywhere, through XLA."""

from xlafront._src.api.effects.windows import Slice as Slice, ds as ds
from xlafront._src.base.naming import publish as _publish
from xlafront._src.kernels.blocks import (
    BlockDim as BlockDim,
    Blocked as Blocked,
    BlockSpec as BlockSpec,
    Buffered as Buffered,
    Element as Element,
    GridSpec as GridSpec,
    MemorySpace as MemorySpace,
    Squeezed as Squeezed,
    no_block_spec as no_block_spec,
)
from xlafront._src.kernels.call import pallas_call as pallas_call
from xlafront._src.kernels.grid import num_programs as num_programs, program_id as program_id
from xlafront._src.kernels.language import (
    CostEstimate as CostEstimate,
    align_to as align_to,
    broadcast_to as broadcast_to,
    cdiv as cdiv,
    debug_check as debug_check,
    debug_print as debug_print,
    empty as empty,
    empty_like as empty_like,
    loop as loop,
    multiple_of as multiple_of,
    next_power_of_2 as next_power_of_2,
    reciprocal as reciprocal,
    run_scoped as run_scoped,
    run_state as run_state,
    strides_from_shape as strides_from_shape,
    when as when,
)

dslice, squeezed, ANY = ds, Squeezed(), MemorySpace.ANY

_publish(globals())
