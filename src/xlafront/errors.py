"""The exceptions that xlafront raises, under JAX's names."""

from xlafront._src.base.errors import (
    CheckError,
    ConcretizationTypeError,
    NonConcreteBooleanIndexError,
    RecompilationWarning,
    TracerArrayConversionError,
    TracerBoolConversionError,
    TracerIntegerConversionError,
    UnexpectedTracerError,
)
from xlafront._src.base.xla import XlaRuntimeError as JaxRuntimeError
