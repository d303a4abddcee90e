"""Resampling images."""

from xlafront._src.scipy.image import ResizeMethod, resize, scale_and_translate
