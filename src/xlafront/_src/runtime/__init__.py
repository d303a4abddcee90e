"""jaxlib, its clients and its devices: the only folder that knows jaxlib's private API."""
