"""The stages of ahead-of-time compilation."""

from xlafront._src.api.stages import Compiled, CompilerOptions, Lowered, Traced
