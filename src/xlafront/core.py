"""What programs use on traced values and symbolic sizes. For more, see `xlafront.extend`."""

from xlafront._src.base.errors import (
    InconclusiveDimensionOperation as InconclusiveDimensionOperation,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.core.trace import Tracer as Tracer
from xlafront._src.values.sizes.dims import max_dim as max_dim, min_dim as min_dim

_publish(globals())
