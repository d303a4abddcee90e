"""Names that libraries import, for features that xlafront does not have."""

from typing import Any


def placeholder(name: str) -> type:
    """A class that serves in annotations, `isinstance` and as a base, and raises when called."""

    def refuse(cls: type, /, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            f"{name} is not available under xlafront. The name exists only so that libraries "
            "that mention it can be imported."
        )

    module, _, short = name.rpartition(".")
    return type(short, (), {"__new__": refuse, "__module__": module})


class Declaration:
    """Holds what a library declares, as it is imported, about a feature that is missing.

    Nothing reads it: every way into that feature is a placeholder.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(kwargs, args=args)
