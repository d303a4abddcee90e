"""Reductions over labelled segments."""

from xlafront._src.numpy.segments import segment_max, segment_min, segment_prod, segment_sum
