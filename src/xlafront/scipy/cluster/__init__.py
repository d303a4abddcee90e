"""Clustering."""

from xlafront.scipy.cluster import vq as vq
