"""Dtypes, types, arrays, shardings and pytrees."""
