"""Random numbers from a generator with state."""

from xlafront._src.base.naming import publish as _publish
from xlafront._src.library.random.stateful import (
    StatefulPRNG as StatefulPRNG,
    stateful_rng as stateful_rng,
)

_publish(globals())
