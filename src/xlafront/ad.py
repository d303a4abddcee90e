"""The markers that a pullback's `with_refs` takes and returns."""

from xlafront._src.api.derivatives.pullback import (
    DidntWant as DidntWant,
    DontWant as DontWant,
    GradRef as GradRef,
    GradValue as GradValue,
)
from xlafront._src.base.naming import publish as _publish

_publish(globals())
