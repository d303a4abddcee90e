"""The stages of ahead-of-time compilation."""

from xlafront._src.api.stages import (
    Compiled as Compiled,
    CompilerOptions as CompilerOptions,
    Lowered as Lowered,
    Traced as Traced,
)
