"""Tracing a block without keeping what it did."""

import dataclasses
from collections.abc import Callable
from typing import Any

from xlafront._src.base.config import local
from xlafront._src.base.source import PACKAGE_ROOT, Source, user_source
from xlafront._src.core.stage import StagingTrace
from xlafront._src.core.trace import Origin
from xlafront._src.plain.flow.signals import ANY, RETURN, Block, Outcome
from xlafront._src.plain.state.failures import NoWayOut, fail, is_the_programs
from xlafront._src.plain.state.session import (
    Place,
    PlaceId,
    Region,
    current,
    refusal,
    variable,
    variables,
)
from xlafront._src.plain.state.text import snapshot

_DEEPEST = 60
_RECURSION = (
    "This recursion does not end while tracing, since a traced value decides when it stops. Write "
    "it as a `while` loop."
)


@dataclasses.dataclass(eq=False)
class Path:
    """One way through a branch, or one step of a loop.

    Attributes:
        after: the older places that it changed, with their new values.
        links: what `Session.links` had for the objects that were made on it.
        has_raised: it ends in an error.
    """

    trace: Any
    region: Region
    signal: Outcome = None
    after: dict[PlaceId, tuple[Place, Any]] = dataclasses.field(default_factory=dict)
    links: dict[int, dict[int, object]] = dataclasses.field(default_factory=dict)
    has_raised: bool = False

    def value(self, place: Place) -> Any:
        found = self.after.get(place.id)
        return place.get() if found is None else found[1]

    def needed_value(self, place: Place) -> Any:
        if self.has_raised and place.owner is not current().failure:
            return ANY
        signal = self.signal
        returns = signal is not None and signal.kinds == {RETURN}
        if signal is not None and returns and any(place.owner is cell for cell in signal.dead):
            return ANY
        return self.value(place)

    def aliases(self, memory: object) -> dict[int, object]:
        """All that it may be on this path, by id."""
        older = current().links.get(id(memory), {})
        return {id(memory): memory, **older, **self.links.get(id(memory), {})}


def run(block: Block, *args: Any) -> Outcome:
    """Call a block's function, which may assign any variable in its closure."""
    session = current()
    if session.regions and not block.__code__.co_filename.startswith(PACKAGE_ROOT):
        for name, cell in variables(block).items():
            session.touch(variable(cell, name))
    return block(*args)


def _source_of(error: BaseException) -> Source:
    source, entry = user_source(), error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(PACKAGE_ROOT):
            source = entry.tb_frame.f_code, entry.tb_lasti, local.scope, ()
        entry = entry.tb_next
    return source


def defer(error: BaseException) -> None:
    """Raise an exception like this one at run time, if this path is taken."""
    kind, cause = type(error), error.__cause__
    late = snapshot((error.args, vars(error)))
    # A few classes keep more than their arguments, which only their own constructor sets.
    rebuild = (
        error.__reduce__()[1] if isinstance(error, (OSError, StopIteration, SystemExit)) else None
    )

    def make(*values: Any) -> BaseException:
        args, fields = late.finish(iter(values))
        copy = kind(*rebuild) if rebuild and not values else kind.__new__(kind)
        copy.args, copy.__cause__ = args, cause
        vars(copy).update(fields)
        return copy

    fail(kind, True, make, *late.operands, source=_source_of(error))


def traced(block: Callable[[StagingTrace], Outcome], region: Region) -> Path:
    session = current()
    if len(session.regions) > _DEEPEST:
        raise refusal(_RECURSION)
    outer, function = session.trace, region.source[0].co_name if region.source[0] else "a function"
    session.regions.append(region)
    try:
        with StagingTrace(Origin("traceable", function)) as session.trace:
            path = Path(session.trace, region)
            try:
                path.signal = block(session.trace)
            except NoWayOut:
                path.has_raised = True
            except RecursionError:
                raise refusal(_RECURSION) from None
            except (Exception, SystemExit) as error:
                if not is_the_programs(error):
                    raise
                path.has_raised = True
                defer(error)
        for key, (place, old) in region.before.items():
            if (value := place.get()) is not old:
                path.after[key] = place, value
        path.links = {key: dict(session.links[key]) for key in region.born if key in session.links}
        return path
    finally:
        session.trace, session.last_raised = outer, None
        session.regions.pop()
        for place, old in region.before.values():
            place.set(old)
        for born in region.born:
            session.unlink(born)
