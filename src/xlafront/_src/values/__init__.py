"""Dtypes, array types, devices and concrete arrays."""
