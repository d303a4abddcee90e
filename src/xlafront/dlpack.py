"""Importing arrays of other libraries. To export one, pass it to that library's `from_dlpack`."""

from xlafront._src.library.numpy.dlpack import is_supported_dtype as is_supported_dtype
from xlafront._src.library.numpy.interop import from_dlpack as from_dlpack
from xlafront._src.values.exports import guard_exports as _guard_exports

_guard_exports(globals())
