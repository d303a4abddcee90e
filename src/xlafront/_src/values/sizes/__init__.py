"""Sizes that are not known while tracing: expressions in variables that are at least one."""
