"""Indexing."""

from xlafront._src.numpy.extrema import argmax, argmin, nanargmax, nanargmin
from xlafront._src.numpy.taking import take, take_along_axis
