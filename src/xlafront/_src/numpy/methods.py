"""Attaches NumPy's array methods to `Array`."""


def install() -> None:
    pass
