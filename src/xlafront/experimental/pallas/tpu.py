"""The names by which kernels for TPUs describe scratch and prefetching. These run anywhere too."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.kernels.blocks import (
    MemorySpace as MemorySpace,
    PrefetchScalarGridSpec as PrefetchScalarGridSpec,
)
from xlafront._src.kernels.language import (
    CompilerParams as CompilerParams,
    GridDimensionSemantics as GridDimensionSemantics,
    reciprocal as reciprocal,
)

HBM, VMEM, SMEM = MemorySpace.HBM, MemorySpace.VMEM, MemorySpace.SMEM
PARALLEL, ARBITRARY = GridDimensionSemantics.PARALLEL, GridDimensionSemantics.ARBITRARY

_publish(globals())
