"""Exporting functions as StableHLO, for any platform and any batch size."""

from xlafront._src.backend.portable import default_export_platform as default_export_platform
from xlafront._src.base.naming import publish as _publish
from xlafront._src.export.exported import (
    Exported as Exported,
    deserialize as deserialize,
    export as export,
)
from xlafront._src.export.nodes import (
    register_namedtuple_serialization as register_namedtuple_serialization,
    register_pytree_node_serialization as register_pytree_node_serialization,
)
from xlafront._src.export.reading import OLDEST_CONVENTION as _OLDEST_CONVENTION
from xlafront._src.export.safety import DisabledSafetyCheck as DisabledSafetyCheck
from xlafront._src.export.writing import CONVENTION as _CONVENTION
from xlafront._src.values.sizes.dims import (
    SymbolicScope as SymbolicScope,
    is_symbolic_dim as is_symbolic_dim,
    symbolic_dim_bounds as symbolic_dim_bounds,
)
from xlafront._src.values.sizes.specs import (
    symbolic_args_specs as symbolic_args_specs,
    symbolic_shape as symbolic_shape,
)

minimum_supported_calling_convention_version = _OLDEST_CONVENTION
maximum_supported_calling_convention_version = _CONVENTION

_publish(globals())
