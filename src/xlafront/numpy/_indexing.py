"""Indexing."""

from xlafront._src.numpy.editing import delete, fill_diagonal, insert, place, put, put_along_axis
from xlafront._src.numpy.extrema import argmax, argmin, nanargmax, nanargmin
from xlafront._src.numpy.index_sets import (
    choose,
    diag_indices,
    diag_indices_from,
    mask_indices,
    ravel_multi_index,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
    unravel_index,
)
from xlafront._src.numpy.masks import argwhere, compress, extract, flatnonzero, nonzero, trim_zeros
from xlafront._src.numpy.searching import digitize, isin, searchsorted
from xlafront._src.numpy.segments import bincount
from xlafront._src.numpy.sets import (
    intersect1d,
    setdiff1d,
    setxor1d,
    union1d,
    unique,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from xlafront._src.numpy.sorting import (
    argpartition,
    argsort,
    lexsort,
    partition,
    sort,
    sort_complex,
)
from xlafront._src.numpy.taking import take, take_along_axis
