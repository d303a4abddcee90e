"""Indexing with square brackets."""


def install() -> None:
    pass
