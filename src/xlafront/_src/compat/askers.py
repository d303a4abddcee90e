"""Who is asking the alias for a name that xlafront lacks, and whether they can do without it.

Code that probes, with `hasattr` or inside `try`, has another way prepared and must hear the truth.
Code that demands a name would stop without it, and may get a placeholder.
"""

import dis
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_IMPORTS = "IMPORT_NAME", "IMPORT_FROM"
_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_GO_BETWEENS = (
    *("importlib._bootstrap", "_frozen_importlib"),
    *("xlafront._src.compat.", "xlafront._src.base.modules"),
)


class Asker(NamedTuple):
    """The instruction that is running in the nearest frame outside the import system."""

    frame: FrameType

    @property
    def module(self) -> str:
        return _module_of(self.frame)

    @property
    def instruction(self) -> str:
        return dis.opname[self.frame.f_code.co_code[self.frame.f_lasti]]

    @property
    def imports(self) -> bool:
        return self.instruction in _IMPORTS

    @property
    def imported_path(self) -> list[str]:
        """The parts of the module's name in the running `import` statement."""
        running = (
            x for x in dis.get_instructions(self.frame.f_code) if x.offset == self.frame.f_lasti
        )
        return str(next(running).argval).split(".")

    @property
    def demands(self) -> bool:
        """Whether it spells the name out, where no `try` or `with` could catch an error."""
        spelt = self.instruction in _IMPORTS + _ATTRIBUTES
        return spelt and not _is_guarded(self.frame.f_code, self.frame.f_lasti)

    @property
    def discards_result(self) -> bool:
        following = self.frame.f_code.co_code[self.frame.f_lasti + 2 :: 2]
        return dis.opname[next(filter(None, following))] == "POP_TOP"  # Zeros are inline caches.

    @property
    def is_being_imported(self) -> bool:
        """Whether it is part of loading a module, as a decorator or a registration is."""
        specs = (
            frame.f_globals.get("__spec__")
            for frame in _outwards(self.frame)
            if frame.f_code.co_name == "<module>"
        )
        return any(getattr(spec, "_initializing", False) for spec in specs)


def asker() -> Asker:
    frames = list(_outwards(sys._getframe()))
    outside = (frame for frame in frames if not _module_of(frame).startswith(_GO_BETWEENS))
    return Asker(next(outside, frames[-1]))


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_guarded(code: CodeType, offset: int) -> bool:
    """Follow an exception from handler to handler. Those that only clean up do not count."""
    table = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    for _ in table:
        targets = [entry.target for entry in table if entry.start <= offset < entry.end]
        if not targets:
            break
        offset = targets[0]
        if dis.opname[code.co_code[offset]] == "PUSH_EXC_INFO":
            return True
    return False
