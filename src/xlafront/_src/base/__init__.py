"""Options, errors, caches, source lines and tracebacks."""
