"""Probability distributions."""

from xlafront.scipy.stats import norm
