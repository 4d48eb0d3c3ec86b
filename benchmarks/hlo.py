"""Count what a compiled program would do on a GPU, from the text of its scheduled HLO.

A loop whose length depends on the data is counted as one trip, and a conditional as its branch
that moves the most bytes. Caches are ignored: a kernel reads and writes each array once.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

STAGES = ("rules", "features", "encoder", "heads", "loss", "optimiser")
OTHER = "other"  # Such as storing the rollout, and dealing it into minibatches.

_NO_KERNEL = {
    *("parameter", "constant", "tuple", "get-tuple-element"),
    *("bitcast", "opt-barrier", "after-all"),
}
_PARTIAL_READS = {"slice", "dynamic-slice", "gather"}
_UPDATE_OPERAND = {"dynamic-update-slice": 1, "scatter": -1}  # These write in place.

_NAME = re.compile(r"%[\w.-]+")
_INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?(?P<name>%\S+) = (?P<shape>.*?) (?P<opcode>[\w-]+)"
    r"\((?P<operands>.*?)\)(?P<attributes>, .*)?$"
)
_ARRAY = re.compile(r"(?:pred|[a-z]+(?P<bits>\d+)\w*)\[(?P<sizes>[\d,]*)\]")
_SCOPE = re.compile(rf"(?<=[/(\"])({'|'.join(STAGES)})(?=[/)])")


class Instruction(NamedTuple):
    opcode: str
    bytes: int  # Of its result.
    operands: list[str]
    attributes: str


@dataclass
class Cost:
    kernels: int = 0
    waits: int = 0  # Times that the host reads a condition back before it can launch more.
    bytes: int = 0
    largest_result: int = 0  # The bytes that one kernel's result takes.

    def add(self, other: "Cost", times: int = 1) -> None:
        self.kernels += times * other.kernels
        self.waits += times * other.waits
        self.bytes += times * other.bytes
        self.largest_result = max(self.largest_result, other.largest_result)


Computation = dict[str, Instruction]
Costs = dict[str, Cost]  # By stage.


def costs(text: str) -> Costs:
    program = _HloModule(text)
    found = program.run(program.entry)
    return {stage: found[stage] for stage in (*STAGES, OTHER) if stage in found}


def total(by_stage: Costs) -> Cost:
    whole = Cost()
    for cost in by_stage.values():
        whole.add(cost)
    return whole


class _HloModule:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, Computation] = {}
        for block in re.finditer(r"^(ENTRY )?(%\S+) \([^\n]*\{\n(.*?)^\}", text, re.M | re.S):
            lines = filter(None, map(_INSTRUCTION.match, block[3].splitlines()))
            self.computations[block[2]] = {line["name"]: _instruction(line) for line in lines}
            if block[1]:
                self.entry = block[2]

    def run(self, name: str) -> Costs:
        computation = self.computations[name]
        found: Costs = defaultdict(Cost)
        for instruction in computation.values():
            for stage, cost, times in self._charges(instruction, computation):
                found[stage].add(cost, times)
        return found

    def _charges(self, own: Instruction, around: Computation) -> Iterator[tuple[str, Cost, int]]:
        if own.opcode in _NO_KERNEL or own.opcode.endswith("-done"):
            return
        called = [name for name in _NAME.findall(own.attributes) if name in self.computations]
        inner: Costs = {}
        trips = 1
        if own.opcode == "while":
            if known := re.search(r'"known_trip_count":\{"n":"(\d+)"', own.attributes):
                trips = int(known[1])
            else:
                yield self._stage(own, []), Cost(waits=2), 1  # To begin, and to end.
            inner = self.run(re.findall(r"body=(%[\w.-]+)", own.attributes)[0])
        elif own.opcode == "conditional":
            yield self._stage(own, []), Cost(waits=1), 1
            inner = max(map(self.run, called), key=lambda branch: total(branch).bytes)
        elif own.opcode in ("call", "async-start"):
            inner = self.run(called[0])
        else:
            if own.opcode == "fusion":
                moved = _fused_bytes(self.computations[called[0]])
            else:
                moved = own.bytes + sum(around[name].bytes for name in own.operands)
            yield self._stage(own, called), Cost(1, 0, moved, own.bytes), 1
        for stage, cost in inner.items():
            yield stage, cost, trips

    def _stage(self, own: Instruction, called: list[str]) -> str:
        """The innermost scope that names one. XLA's own fusions have only their parts' names."""
        parts = [part for name in called for part in reversed(self.computations[name].values())]
        scopes = (_SCOPE.findall(each.attributes) for each in (own, *parts))
        return next(filter(None, scopes), [OTHER])[-1]


def _instruction(line: re.Match[str]) -> Instruction:
    size = 0
    for array in _ARRAY.finditer(line["shape"]):
        elements = math.prod(int(side) for side in array["sizes"].split(",") if side)
        size += elements * int(array["bits"] or 8) // 8
    operands = _NAME.findall(line["operands"])
    return Instruction(line["opcode"], size, operands, line["attributes"] or "")


def _fused_bytes(body: Computation) -> int:
    """A slice or a gather reads, and an update in place writes, only its own part."""
    sources: dict[str, str] = {}  # The parameter that a value is, under any shape.
    read: dict[str, int] = defaultdict(int)
    *_, root = body.values()
    written = root.bytes
    for name, own in body.items():
        if own.opcode == "parameter":
            sources[name] = name
        elif own.opcode == "bitcast" and own.operands[0] in sources:
            sources[name] = sources[own.operands[0]]
        else:
            for operand in sources.keys() & own.operands:
                source = sources[operand]
                first = operand == own.operands[0]
                if first and own.opcode in _UPDATE_OPERAND:
                    update = own.operands[_UPDATE_OPERAND[own.opcode]]
                    written += body[update].bytes - body[source].bytes
                elif first and own.opcode in _PARTIAL_READS:
                    read[source] += own.bytes
                else:
                    read[source] += body[source].bytes
    return max(written + sum(min(size, body[name].bytes) for name, size in read.items()), 0)
