"""`jit`, its stages and its caches."""
