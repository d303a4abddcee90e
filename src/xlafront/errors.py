"""The exceptions that xlafront raises, under JAX's names."""

from xlafront._src.base.errors import (
    CheckError as CheckError,
    ConcretizationTypeError as ConcretizationTypeError,
    InconclusiveDimensionOperation as InconclusiveDimensionOperation,
    JAXIndexError as JAXIndexError,
    JaxprTypeError as JaxprTypeError,
    JAXTypeError as JAXTypeError,
    KeyReuseError as KeyReuseError,
    NonConcreteBooleanIndexError as NonConcreteBooleanIndexError,
    RecompilationWarning as RecompilationWarning,
    ShardingTypeError as ShardingTypeError,
    TracerArrayConversionError as TracerArrayConversionError,
    TracerBoolConversionError as TracerBoolConversionError,
    TracerIntegerConversionError as TracerIntegerConversionError,
    UnexpectedTracerError as UnexpectedTracerError,
    UntraceableError as UntraceableError,
)
from xlafront._src.base.naming import publish as _publish
from xlafront._src.runtime.xla import XlaRuntimeError as _XlaRuntimeError

JaxRuntimeError = _XlaRuntimeError

_publish(globals())
