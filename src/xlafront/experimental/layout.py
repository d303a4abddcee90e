"""The order of arrays' elements in the memory of devices."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.ops.parallel.layouts import with_layout_constraint as with_layout_constraint
from xlafront._src.values.layouts import Format as Format, Layout as Layout

_publish(globals())
