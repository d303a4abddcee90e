"""The exception classes that users catch. They keep JAX's names and bases."""


class JAXTypeError(TypeError):
    """The base of the errors about misused traced values and keys."""


class JAXIndexError(IndexError):
    """The base of the errors about traced indices."""


class ConcretizationTypeError(JAXTypeError):
    """Python needed the value of an array that is only being traced."""


class TracerBoolConversionError(ConcretizationTypeError):
    """A traced value was used as the condition of `if`, `while`, `and`, `or` or `not`."""


class UntraceableError(ConcretizationTypeError):
    """A `traceable` function does something that cannot be compiled with Python's meaning."""


class TracerIntegerConversionError(JAXTypeError):
    """A traced value was used where Python needs an integer, such as a list index."""


class TracerArrayConversionError(JAXTypeError):
    """A traced value was handed to NumPy."""


class NonConcreteBooleanIndexError(JAXIndexError):
    """A traced boolean mask was used as an index, so the result's shape is unknown."""


class UnexpectedTracerError(JAXTypeError):
    """A traced value was used after its transformation had returned."""


class TypePromotionError(ValueError):
    """Two dtypes have no common dtype that may be chosen implicitly."""


class BroadcastError(TypeError, ValueError):
    """Two shapes do not broadcast. JAX raises one base or the other, depending on their ranks."""


class ShardingTypeError(TypeError):
    """Under `strict_shardings`: the operands' shardings do not settle the result's."""


class RuleTypeError(TypeError, ValueError):
    """A custom rule returned the wrong type. JAX raises one base or the other, by kind of rule."""


class InconclusiveDimensionOperation(RuntimeError):
    """The answer depends on the value of a symbolic size."""


class CheckError(AssertionError):
    """The condition of a `debug.check` was false."""


class KeyReuseError(JAXTypeError):
    """Under `debug_key_reuse`: a random key was used twice."""


class RecompilationWarning(UserWarning):
    """A jitted function keeps meeting new signatures, and compiles for each."""


class JaxprTypeError(TypeError):
    """The IR checker found a malformed jaxpr: a fault in a rule, not in the user's program."""
