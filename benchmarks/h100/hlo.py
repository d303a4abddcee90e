"""Counting the launches and the memory traffic of an optimized HLO module, from its text.

A loop's body counts once for each step, or once if XLA does not know how many there are. A kernel
is taken to touch each byte once. A library's routine, such as CUB's radix sort, counts as one.
"""

import collections
import math
import re
from collections.abc import Iterator
from typing import NamedTuple


class Instruction(NamedTuple):
    name: str
    type: str
    opcode: str
    operands: list[str]
    attributes: str


class Work(NamedTuple):
    """What one call does: the launches of each kind of kernel, and the bytes that they move."""

    kernels: collections.Counter[str]
    traffic: int


Computation = dict[str, Instruction]  # The last one is the result.

_HEADER = re.compile(r"(?:ENTRY )?%(\S+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")
_WORKSPACE = re.compile(r", ([su]8\[\d+\])\S*\)$")
_NO_KERNEL = {
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"),
    *("opt-barrier", "add-dependency", "partition-id", "replica-id"),
}
_REARRANGES = ("bitcast", "transpose", "reshape")
_READS_A_PART = ("slice", "dynamic-slice", "gather")
# The position of the operand that is written into the first one.
_WRITES_A_PART = {"dynamic-update-slice": 1, "scatter": -1}
_SORT_TILE = 2048


def count_work(text: str) -> Work:
    computations = _parse(text)
    entry = list(computations)[-1]
    kernels: collections.Counter[str] = collections.Counter()
    traffic = 0
    for x, computation, times in _launches(computations, entry, 1):
        if x.opcode in ("fusion", "fusion-start"):
            fused = computations[_callees(x, "calls")[0]]
            notable = {"dot", "sort", "scatter"} & {part.opcode for part in fused.values()}
            kind, moved = " ".join(["fusion", *sorted(notable)]), _fusion_traffic(fused)
            times *= math.prod(map(_passes, fused.values()))
        else:
            times *= _passes(x)
            kind = x.opcode.removesuffix("-start")
            moved = _bytes(x.type) + sum(_bytes(computation[name].type) for name in x.operands)
        if x.opcode == "custom-call":
            kind = re.findall(r'custom_call_target="_*(.*?)"', x.attributes)[0]
            moved -= sum(map(_bytes, _WORKSPACE.findall(x.type)))
        kernels[kind] += times
        traffic += times * moved
    return Work(kernels, traffic)


def _passes(x: Instruction) -> int:
    """XLA's own sort is a bitonic network. Each step that is wider than a tile is a kernel."""
    if x.opcode != "sort":
        return 1
    (axis,) = re.findall(r"dimensions=\{(\d+)\}", x.attributes)
    length = int(_ARRAY.findall(x.type)[0][1].split(",")[int(axis)])
    wide_stages = max(math.ceil(math.log2(length / _SORT_TILE)), 0)
    return 1 + sum(stage + 1 for stage in range(1, wide_stages + 1))


def _parse(text: str) -> dict[str, Computation]:
    computations: dict[str, Computation] = {}
    for line in text.splitlines():
        if header := _HEADER.match(line):
            current = computations[header[1]] = {}
        elif found := _INSTRUCTION.match(line):
            name, type, opcode, operands, attributes = found.groups("")
            current[name] = Instruction(name, type, opcode, _NAME.findall(operands), attributes)
    return computations


def _bytes(type: str) -> int:
    """The size of an array's type, or of a tuple's."""
    return sum(
        int(bits or 8) * math.prod(map(int, re.findall(r"\d+", shape))) // 8
        for bits, shape in _ARRAY.findall(type)
    )


def _callees(x: Instruction, roles: str) -> list[str]:
    return _NAME.findall(" ".join(re.findall(rf"\b(?:{roles})=(\{{.*?\}}|\S+)", x.attributes)))


def _launches(
    computations: dict[str, Computation], name: str, times: int
) -> Iterator[tuple[Instruction, Computation, int]]:
    """Each instruction that starts work on the GPU, its computation, and how often it runs."""
    for x in computations[name].values():
        if x.opcode == "while":
            steps = re.search(r'"known_trip_count":\{"n":"(\d+)"', x.attributes)
            (body,) = _callees(x, "body")
            yield from _launches(computations, body, times * (int(steps[1]) if steps else 1))
        elif x.opcode in ("call", "conditional", "async-start"):
            for callee in _callees(x, r"to_apply|calls|\w+_computations?"):
                yield from _launches(computations, callee, times)
        elif x.opcode not in _NO_KERNEL and not x.opcode.endswith("-done"):
            yield x, computations[name], times


def _fusion_traffic(fused: Computation) -> int:
    readers = collections.defaultdict(list)
    for x in fused.values():
        for position, name in enumerate(x.operands):
            readers[name].append((x, position))

    def read(x: Instruction) -> int:
        total = 0
        for reader, position in readers[x.name]:
            if reader.opcode in _REARRANGES and readers[reader.name]:
                total += read(reader)
            elif position == 0 and reader.opcode in _READS_A_PART:
                total += _bytes(reader.type)
            elif position > 0 or reader.opcode not in _WRITES_A_PART:
                total += _bytes(x.type)
        return min(total, _bytes(x.type))

    def written(x: Instruction) -> int:
        if x.opcode in ("tuple", "bitcast"):
            return sum(written(fused[name]) for name in x.operands)
        if x.opcode in _WRITES_A_PART:
            return _bytes(fused[x.operands[_WRITES_A_PART[x.opcode]]].type)
        return _bytes(x.type)

    instructions = list(fused.values())
    return sum(read(x) for x in instructions if x.opcode == "parameter") + written(instructions[-1])
