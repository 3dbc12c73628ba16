"""Counts the kernel launches, host syncs and memory traffic of an optimized GPU program.

A host sync is a `conditional`, or an iteration of a `while` without a known trip count: XLA copies
the predicate to the host before it launches anything more.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

KERNEL_OPCODES = {"fusion", "custom-call", "copy", "sort"}
IN_PLACE_UPDATE_OPERAND = {"dynamic-update-slice": 1, "scatter": 2}
"""The opcodes that modify operand 0 in place, with the index of the operand that they write."""
REDUCING_OPCODES = {"reduce", "reduce-window", "dot", "convolution", "sort", "fusion"}
INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(, .*)?$")


class Instruction(NamedTuple):
    name: str
    opcode: str
    operands: list[str]
    attributes: str
    element_count: int
    byte_count: int
    shape: str

    def get_callees(self, attribute: str) -> list[str]:
        match = re.search(attribute + r"=(\{.*?\}|%\S+)", self.attributes)
        return re.findall(r"%([\w.-]+)", match[1]) if match else []


class Event(NamedTuple):
    """A kernel launch or a host sync, and how many times it runs."""

    instruction: Instruction
    frequency: float
    byte_count: float = 0.0

    @property
    def is_launch(self) -> bool:
        return self.instruction.opcode in KERNEL_OPCODES


class HloModule:
    """The computations of `Compiled.as_text()`, each as a dictionary of instructions."""

    def __init__(self, text: str) -> None:
        self.computations: dict[str, dict[str, Instruction]] = {}
        for match in re.finditer(r"^(ENTRY )?%(\S+) \([^\n]*\{\n(.*?)^\}", text, re.M | re.S):
            instructions = filter(None, map(_parse_instruction, match[3].splitlines()))
            self.computations["ENTRY" if match[1] else match[2]] = {i.name: i for i in instructions}

    def find_loop(self, scope: str) -> Instruction:
        """Return the `while` that was traced directly inside `jax.named_scope(scope)`."""
        return next(
            instruction
            for instructions in self.computations.values()
            for instruction in instructions.values()
            if instruction.opcode == "while"
            and re.search(rf'op_name="[^"]*{scope}\)*/while"', instruction.attributes)
        )

    def list_loop_events(self, loop: Instruction, frequency: float = 1.0) -> Iterator[Event]:
        """Yield the events of `loop`. An unknown trip count is taken as one iteration."""
        trip_count = re.search(r'known_trip_count":\{"n":"(\d+)', loop.attributes)
        if trip_count:
            frequency *= int(trip_count[1])
        else:
            yield Event(loop, frequency)
            yield from self.list_events(loop.get_callees("condition")[0], frequency)
        yield from self.list_events(loop.get_callees("body")[0], frequency)

    def list_events(self, computation: str, frequency: float = 1.0) -> Iterator[Event]:
        """Yield the events of a computation that runs `frequency` times."""
        instructions = self.computations[computation]
        for instruction in instructions.values():
            if instruction.opcode == "while":
                yield from self.list_loop_events(instruction, frequency)
            elif instruction.opcode == "conditional":
                yield Event(instruction, frequency)
                yield from self._list_branch_events(instruction, frequency)
            elif instruction.opcode == "call":
                yield from self.list_events(instruction.get_callees("to_apply")[0], frequency)
            elif instruction.opcode == "async-start":
                yield from self.list_events(instruction.get_callees("calls")[0], frequency)
            elif instruction.opcode == "fusion":
                body = self.computations[instruction.get_callees("calls")[0]]
                yield Event(instruction, frequency, _count_fusion_bytes(body))
            elif instruction.opcode in KERNEL_OPCODES:
                read_bytes = sum(instructions[name].byte_count for name in instruction.operands)
                # A library call returns its workspace after its result.
                written_bytes = _measure_shape(instruction.shape.split(", s8[")[0])[1]
                yield Event(instruction, frequency, read_bytes + written_bytes)

    def _list_branch_events(self, conditional: Instruction, frequency: float) -> list[Event]:
        """Return the longest branch's events, divided by N in a named scope `period_N`."""
        period = re.search(r'period_(\d+)\)*/cond"', conditional.attributes)
        frequency /= int(period[1]) if period else 1
        branches = conditional.get_callees("branch_computations") or [
            *conditional.get_callees("true_computation"),
            *conditional.get_callees("false_computation"),
        ]
        return max((list(self.list_events(name, frequency)) for name in branches), key=len)


def summarize_events(events: list[Event], step_count: float) -> dict[str, float]:
    """Return the averages of `events`, which cover `step_count` steps of each actor."""
    return {
        "launches_per_step": sum(e.frequency for e in events if e.is_launch) / step_count,
        "host_syncs_per_step": sum(e.frequency for e in events if not e.is_launch) / step_count,
        "bytes_per_step": sum(e.frequency * e.byte_count for e in events) / step_count,
    }


def _parse_instruction(line: str) -> Instruction | None:
    if not (match := INSTRUCTION.match(line)):
        return None
    name, shape, opcode, operands, attributes = match.groups()
    operand_names = re.findall(r"%([\w.-]+)", operands)
    return Instruction(name, opcode, operand_names, attributes or "", *_measure_shape(shape), shape)


def _measure_shape(shape: str) -> tuple[int, int]:
    """Return the element count and the byte count of an array or tuple shape."""
    arrays = [
        (math.prod(map(int, re.findall(r"\d+", dimensions))), int(bits or 8) // 8)
        for bits, dimensions in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    ]
    return sum(count for count, _ in arrays), sum(count * size for count, size in arrays)


def _count_fusion_bytes(body: dict[str, Instruction]) -> float:
    """Return the bytes that a kernel writes, plus the bytes of its parameters that it reads.

    A slice or a gather reads only the elements that it returns, and an update in place writes only
    the elements that it replaces.
    """
    root = list(body.values())[-1]
    outputs = [body[name] for name in root.operands] if root.opcode == "tuple" else [root]
    element_reads: Counter[str] = Counter()
    byte_count = 0.0
    for output in outputs:
        while output.opcode == "bitcast":
            output = body[output.operands[0]]
        if output.opcode in IN_PLACE_UPDATE_OPERAND:
            element_reads.update({name: body[name].element_count for name in output.operands[1:]})
            byte_count += body[output.operands[IN_PLACE_UPDATE_OPERAND[output.opcode]]].byte_count
        else:
            element_reads[output.name] += output.element_count
            byte_count += output.byte_count
    for instruction in reversed(body.values()):
        read_count = min(element_reads[instruction.name], instruction.element_count)
        if instruction.opcode == "parameter":
            byte_count += instruction.byte_count * read_count / max(1, instruction.element_count)
        for name in instruction.operands if read_count else ():
            reads_all = instruction.opcode in REDUCING_OPCODES
            element_reads[name] += body[name].element_count if reads_all else read_count
    return byte_count
