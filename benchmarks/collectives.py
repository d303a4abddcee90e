"""Count the bytes that a compiled program's collectives handle, from XLA's final HLO."""

import collections
import math
import re
from typing import NamedTuple

_KINDS = ("all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter")
_HEAD = re.compile(r"(ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")


class _Instruction(NamedTuple):
    type: str
    opcode: str
    operands: str
    attributes: str


def _size(type: str) -> int:
    """The bytes of an array, or of a tuple of them."""
    return sum(
        int(bits or 8) * math.prod(int(side) for side in shape.split(",") if side) // 8
        for bits, shape in _ARRAY.findall(type)
    )


def _names(text: str) -> list[str]:
    return re.findall(r"%([\w.-]+)", text)


def _repeats(instruction: _Instruction) -> int:
    if instruction.opcode != "while":
        return 1
    if steps := re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction.attributes):
        return int(steps[1])
    raise ValueError("A loop of unknown length has collectives, so they cannot be counted.")


def collective_bytes(hlo: str) -> collections.Counter[str]:
    """By kind, for one device and one call. A loop's body counts once for each of its steps.

    A collective counts as the larger of its operands and its results.
    """
    computations: dict[str, dict[str, _Instruction]] = {}
    for line in hlo.splitlines():
        if head := _HEAD.match(line):
            body = computations["ENTRY" if head[1] else head[2]] = {}
        elif found := _INSTRUCTION.match(line):
            body[found[1]] = _Instruction(*found.groups()[1:])

    def count(body: dict[str, _Instruction]) -> collections.Counter[str]:
        total: collections.Counter[str] = collections.Counter()
        for instruction in body.values():
            kind, operands = instruction.opcode.removesuffix("-done"), _names(instruction.operands)
            if kind in _KINDS:
                if kind != instruction.opcode:  # Its operand is the start of the same collective.
                    operands = _names(body[operands[0]].operands)
                read = sum(_size(body[name].type) for name in operands)
                total[kind] += max(read, _size(instruction.type))
            elif not instruction.opcode.endswith(("-done", "-update")):
                for callee in set(_names(instruction.attributes)) & computations.keys():
                    for kind, size in count(computations[callee]).items():
                        total[kind] += size * _repeats(instruction)
        return total

    return count(computations["ENTRY"])
