"""The stages of ahead-of-time compilation."""

from xlafront._src.api.staging.stages import (
    ArgInfo as ArgInfo,
    Compiled as Compiled,
    CompilerOptions as CompilerOptions,
    Lowered as Lowered,
    Traced as Traced,
    Wrapped as Wrapped,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
