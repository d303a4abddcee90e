"""Work that XLA's scheduler is to overlap."""

from xlafront._src.api.staging.xla_metadata import scheduling_group as scheduling_group
from xlafront._src.base.naming import publish as _publish

_publish(globals())
