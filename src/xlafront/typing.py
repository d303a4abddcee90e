"""Types for annotations."""

from xlafront._src.values.array import ArrayLike
from xlafront._src.values.dtypes import DTypeLike
