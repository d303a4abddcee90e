"""Making arrays, and rearranging their elements in ways known while tracing."""
