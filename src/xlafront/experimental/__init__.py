"""Names that JAX keeps under `experimental`."""

from xlafront._src.api.callbacks import io_callback as io_callback
