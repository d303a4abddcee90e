"""The classes that programs test traced values against. For more, see `xlafront.extend`."""

from xlafront._src.core.trace import Tracer as Tracer
