"""Choosing code by the platform that a program is compiled for."""

from xlafront._src.backend.emit import Emitter, KnownIndex
from xlafront._src.core.primitive import Primitive
from xlafront._src.runtime.devices import default_backend
from xlafront._src.values.types import INDEX, ShapedArray


def _position(platform: str, platforms: tuple[str, ...]) -> int:
    names = (platform, "cuda") if platform == "gpu" else (platform,)
    for name in (*names, "default"):
        if name in platforms:
            return platforms.index(name)
    raise NotImplementedError(f"platform_dependent has no branch for {platform}, and no default.")


def _lower(ctx: Emitter, out: ShapedArray, *, platforms: tuple[str, ...]) -> KnownIndex:
    position = _position(ctx.platform, platforms)
    return KnownIndex(ctx.constant(position, out), position)


platform_index_p = Primitive(
    "platform_index",
    infer=lambda *, platforms: INDEX,
    numpy=lambda *, platforms: _position(default_backend(), platforms),
    lower=_lower,
)
