"""Types for annotations."""

from xlafront._src.values.array import ArrayLike as ArrayLike
from xlafront._src.values.dtypes import DTypeLike as DTypeLike
