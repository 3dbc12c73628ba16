"""A block: lanes that share a program, run to the end of their budget in timed chunks."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from explorax.core.agent import Agent
from explorax.core.component import Tree
from explorax.engine.batch_state import BatchState
from explorax.engine.checkpoint import Checkpoint
from explorax.engine.history import History
from explorax.engine.program import Program
from explorax_envs.task import Task

CHUNK_SECONDS = 0.25
LONGEST_STRETCH = 20
"""Each call may set up large buffers, so where the fastest is slow, chunks grow up to this much."""


class Piece(NamedTuple):
    """Some seeds of one cell."""

    cell: str
    agent: Agent
    task: Task
    seeds: range


@dataclass(frozen=True, eq=False)
class Block:
    program: Program
    width: int
    pieces: tuple[Piece, ...]

    @property
    def lanes(self) -> int:
        return sum(len(piece.seeds) for piece in self.pieces)

    @property
    def name(self) -> str:
        """The name of its checkpoint. An accelerator stores the state in another layout."""
        lanes = [(piece.cell, piece.seeds) for piece in self.pieces]
        digest = hashlib.sha256(repr((lanes, self.width)).encode()).hexdigest()[:16]
        return digest if self.program.platform == "cpu" else f"{digest}-{self.program.platform}"

    def per_lane(self) -> tuple[Tree, Tree]:
        """Float settings and seeds. Spare lanes repeat the last, so they never hold a block up."""
        counts = [len(piece.seeds) for piece in self.pieces]
        counts[-1] += self.width - self.lanes
        agents = jax.tree.map(
            lambda *values: np.repeat(np.array(values, np.float32), counts),
            *(piece.agent for piece in self.pieces),
        )
        seeds = np.concatenate([np.array(piece.seeds, np.int32) for piece in self.pieces])
        return agents, np.pad(seeds, (0, self.width - self.lanes), "edge")


def pack(program: Program, width: int, pieces: Iterable[Piece]) -> Iterator[Block]:
    held: list[Piece] = []
    room = width
    for piece in pieces:
        seeds = piece.seeds
        while seeds:
            held.append(piece._replace(seeds=seeds[:room]))
            seeds, room = seeds[room:], room - len(held[-1].seeds)
            if not room:
                yield Block(program, width, tuple(held))
                held, room = [], width
    if held:
        yield Block(program, width, tuple(held))


def run_block(
    block: Block,
    device: Any,
    checkpoint: Checkpoint | None,
    stop: threading.Event,
    report: Callable[[int, float | None], None],
) -> History | None:
    """The block's readings, or None if `stop` was set first.

    `report` gets each stretch of steps and its seconds: None if restored, 0 if not needed.
    """
    with block.pieces[0].task.hosted() as number:  # a block on an emulator has one lane
        host, program = np.int32(number), block.program
        agents, seeds = block.per_lane()
        state = BatchState(program, device, block.width, agents)
        sharding = jax.sharding.SingleDeviceSharding(device)
        clock = jax.ShapeDtypeStruct((1,), np.float32, sharding=sharding)
        step, saved = checkpoint.restore((state.shapes, clock)) if checkpoint else (0, None)
        spent = float(saved[1][0]) if saved else 0.0
        if saved:
            state.restore(step, saved[0][0], saved[0][1], host)
        else:
            state.initialize(seeds, host)
        del saved
        report(step, None)
        chunk_steps, fastest = program.rollout_length, float("inf")
        while not state.is_finished:
            if checkpoint and state.step and (stop.is_set() or checkpoint.due):
                arrays = (state.lanes, state.readings), np.array([spent], np.float32)
                checkpoint.save(state.step, arrays)
            if stop.is_set():
                return None
            began, start = time.perf_counter(), state.step
            state.advance(chunk_steps)
            steps, seconds = state.step - start, time.perf_counter() - began
            spent, fastest = spent + seconds, min(fastest, seconds)
            chunk_seconds = CHUNK_SECONDS * min(max(100 * fastest, 1), LONGEST_STRETCH)
            chunk_steps = min(16 * steps, int(steps / seconds * chunk_seconds))
            report(steps, seconds)
        report(program.points[-1] - state.step, 0.0)
        return History(program, state.readings, spent, jax.device_get(state.lanes.trail))
