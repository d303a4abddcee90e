"""Storage."""

from xlafront._src.storage.trees import load, save
