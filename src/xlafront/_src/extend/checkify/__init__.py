"""`checkify`: runtime checks, and the transformation that makes their failure a value."""
