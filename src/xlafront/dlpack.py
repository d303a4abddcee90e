"""Importing arrays of other libraries. To export one, pass it to that library's `from_dlpack`."""

from xlafront._src.numpy.interop import from_dlpack as from_dlpack
