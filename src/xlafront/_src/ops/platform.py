"""Choosing code by the platform that a program is compiled for."""

from xlafront._src.core.primitive import Primitive
from xlafront._src.values.devices import default_backend
from xlafront._src.values.types import INDEX


def _position(platform: str, platforms: tuple[str, ...]) -> int:
    names = (platform, "cuda") if platform == "gpu" else (platform,)
    for name in (*names, "default"):
        if name in platforms:
            return platforms.index(name)
    raise NotImplementedError(f"platform_dependent has no branch for {platform}, and no default.")


platform_index_p = Primitive(
    "platform_index",
    infer=lambda *, platforms: INDEX,
    numpy=lambda *, platforms: _position(default_backend(), platforms),
    lower=lambda ctx, out, *, platforms: ctx.constant(_position(ctx.platform, platforms), out),
)
