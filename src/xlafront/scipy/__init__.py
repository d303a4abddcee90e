"""SciPy's API on xlafront arrays."""

import typing as _typing

from xlafront._src.base.modules import load_submodule as _load_submodule

if _typing.TYPE_CHECKING:  # These load on first use. With `__getattr__`, checkers accept any name.
    from xlafront.scipy import (
        cluster as cluster,
        fft as fft,
        integrate as integrate,
        interpolate as interpolate,
        linalg as linalg,
        ndimage as ndimage,
        optimize as optimize,
        signal as signal,
        sparse as sparse,
        spatial as spatial,
        special as special,
        stats as stats,
    )
else:

    def __getattr__(name: str) -> _typing.Any:
        return _load_submodule(__name__, name)
