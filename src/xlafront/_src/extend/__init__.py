"""Tools for library authors."""
