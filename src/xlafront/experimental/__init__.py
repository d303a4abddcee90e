"""Names that JAX keeps under `experimental`."""

from xlafront._src.api.effects.callbacks import io_callback as io_callback
from xlafront._src.base.naming import publish as _publish

_publish(globals())
