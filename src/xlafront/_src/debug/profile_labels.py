"""The user's scopes and lines, on the events of a profile."""

import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path

from xlafront._src.runtime.devices import client

_STRING = r'"((?:[^"\\]|\\.)*)"'
_INSTRUCTION = re.compile(rf"%(\S+) = .*metadata={{op_name={_STRING}(?: stack_frame_id=(\d+))?")
_FILE = re.compile(rf"^(\d+) {_STRING}$", re.MULTILINE)
_LOCATION = re.compile(r"^(\d+) {file_name_id=(\d+) \S+ line=(\d+)", re.MULTILINE)
_FRAME = re.compile(r"^(\d+) {file_location_id=(\d+)", re.MULTILINE)


def _unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _origins(hlo: str) -> Iterator[tuple[str, dict[str, str]]]:
    """For each instruction of an HLO module, its scope and its source line."""
    files = dict(_FILE.findall(hlo.partition("\nFunctionNames\n")[0]))
    lines = {key: f"{_unescaped(files[file])}:{n}" for key, file, n in _LOCATION.findall(hlo)}
    frames = {key: lines[location] for key, location in _FRAME.findall(hlo)}
    for name, scope, frame in _INSTRUCTION.findall(hlo):
        yield name, {"scope": _unescaped(scope), "source": frames.get(frame, "")}


def label_events(timeline: Path) -> None:
    """XLA's events have only names like `fusion.3`. Add where each came from."""
    document = json.loads(gzip.decompress(timeline.read_bytes()).decode(errors="replace"))
    events = [event for event in document["traceEvents"] if "hlo_op" in event.get("args", ())]
    wanted = {event["args"].get("hlo_module") for event in events}
    known: dict[tuple[str, str], dict[str, str]] = {}
    for executable in client().live_executables() if events else ():
        for module in [module for module in executable.hlo_modules() if module.name in wanted]:
            for name, origin in _origins(module.to_string()):
                # Events name their module, but two may share a name. No label beats a wrong one.
                if known.setdefault((module.name, name), origin) != origin:
                    known[module.name, name] = {}
    for event in events:
        if origin := known.get((event["args"].get("hlo_module"), event["args"]["hlo_op"]), {}):
            event["args"].update(origin)
            if event["args"]["hlo_op"] in event["name"]:
                event["name"] = event["name"].replace(event["args"]["hlo_op"], origin["scope"])
            else:  # A GPU's events are named after kernels.
                event["args"]["kernel"], event["name"] = event["name"], origin["scope"]
    timeline.write_bytes(gzip.compress(json.dumps(document).encode()))
