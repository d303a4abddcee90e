"""What an equation does besides computing its results."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Effect:
    """All effects are ordered: no pass moves, merges or copies an equation that has one.

    Attributes:
        observable: the equation must run even when its results are unused.
    """

    name: str
    observable: bool = True

    def __repr__(self) -> str:
        return self.name


Effects = frozenset[Effect]

PURE: Effects = frozenset()
HOST = Effect("Host")
READ = Effect("Read", observable=False)
WRITE = Effect("Write")
STATE: Effects = frozenset([READ, WRITE])
