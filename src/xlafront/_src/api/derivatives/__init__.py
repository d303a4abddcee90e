"""Derivatives, custom rules and recomputation."""
