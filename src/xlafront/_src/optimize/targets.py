"""What each platform lowers in a way of its own."""

from xlafront._src.backend.module import Target
from xlafront._src.base.config import local
from xlafront._src.core.primitive import Primitive, Rule
from xlafront._src.optimize.allowance import SPARE_SECONDS, Allowance
from xlafront._src.optimize.cpu import (
    arg_reductions,
    convolution,
    cumulative,
    pooling,
    prefixes,
    reductions,
    sort,
)

_CPU: dict[Primitive, Rule] = {
    **arg_reductions.LOWERINGS,
    **convolution.LOWERINGS,
    **cumulative.LOWERINGS,
    **pooling.LOWERINGS,
    **prefixes.LOWERINGS,
    **reductions.LOWERINGS,
    **sort.LOWERINGS,
}


def is_rewritten(platform: str) -> bool:
    return platform == "cpu" and local.settings.rewrites


def target_for(platform: str, device_count: int, allowance: Allowance) -> Target:
    if is_rewritten(platform):
        return Target(platform, device_count, _CPU, allowance.left, SPARE_SECONDS)
    return Target(platform, device_count, convolution.GPU_LOWERINGS if platform == "gpu" else {})
