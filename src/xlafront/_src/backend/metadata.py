"""Scopes and source lines, as the locations that XLA turns into the metadata of its HLO.

They are not in a program's text. So lowering does not pay for them, and moving code to other lines
does not empty the compilation caches.
"""

import bisect
import re
from typing import Any

from xlafront._src.backend.lower import Code, Listing, Program
from xlafront._src.base.config import ever_used, local
from xlafront._src.base.source import BACKWARD, LIBRARY, Source, describe, line_of
from xlafront._src.base.xla_metadata import split_scope
from xlafront._src.runtime import xla, xla_artifacts

_OPERATION = re.compile(r'%v(\d+)[^=]*= "?\w+\.(\w+)')


def cache_key(program: Program) -> bytes:
    """What of its metadata an executable must share with a program, to stand for it."""
    marks: list[Any]
    if local.settings.compilation_cache_include_metadata_in_key:
        marks = [
            (n, describe(source), source and source[2]) for n, _, source in program.code.sources
        ]
    else:
        marks = [
            (n, None, source[2]) for n, _, source in program.code.sources if source and source[2]
        ]
    return repr(marks).encode(errors="backslashreplace") if marks else b""


def source_at(code: Code, line: int) -> Source | None:
    """Where the operation on a line of the text comes from."""
    result = _OPERATION.match(code.text.split("\n", line)[line - 1])
    later = (source for count, _, source in code.sources if result and count >= int(result[1]))
    return next(later, None)


def located_module(program: Listing) -> Any:
    """The program's module, with locations and frontend attributes, and with what it imports."""
    counts = [count for count, _, _ in program.code.sources]
    lines = program.code.text.split("\n")
    places: dict[tuple[object, ...], xla.Place] = {}

    def origin(line: int) -> tuple[str, Source] | None:
        result = _OPERATION.match(lines[line - 1])
        if not result or (position := bisect.bisect_left(counts, int(result[1]))) == len(counts):
            return None
        _, primitive, source = program.code.sources[position]
        return primitive.name if primitive else result[2], source or LIBRARY

    def attributes(line: int) -> dict[str, str]:
        return split_scope(found[1][2])[1] if (found := origin(line)) else {}

    def place(line: int) -> xla.Place | None:
        if (found := origin(line)) is None:
            return None
        operation, (code, offset, scope, notes) = found
        is_backward = BACKWARD in notes
        key = id(code), offset, scope, is_backward, operation  # Hashing a code object is slow.
        if key not in places:
            name = "/".join(
                filter(None, (split_scope(scope)[0], BACKWARD * is_backward, operation))
            )
            if code is None:
                places[key] = name, "", "", 0
            else:
                places[key] = name, code.co_name, code.co_filename, line_of((code, offset, "", ()))
        return places[key]

    if ever_used.xla_metadata:
        xla.set_frontend_attributes(program.module, attributes)
    xla.set_locations(program.module, place)
    xla_artifacts.link(program.module, program.code.imports)
    return program.module
