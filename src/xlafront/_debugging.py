"""Debugging."""

# ruff: noqa: F401
from xlafront._src.base.config import check_tracer_leaks as checking_leaks
