"""Helpers for testing programs."""

from xlafront._src.api.check_grads import check_grads
