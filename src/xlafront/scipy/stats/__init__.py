"""Probability distributions."""

from xlafront.scipy.stats import multivariate_normal, norm
