"""Hands blocks to one thread per core or accelerator, and compiles ahead of an accelerator."""

import functools
import gc
import itertools
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from explorax.backend.compiler import count_cores, is_out_of_memory
from explorax.engine import hardware
from explorax.engine.block import Block, Piece, pack, run_block
from explorax.engine.checkpoint import Checkpoint
from explorax.engine.program import MOST_KEPT, Program
from explorax.engine.progress import Display, Tally
from explorax.errors import ExploraxError

Deliver = Callable[[Piece, pa.Table, dict[str, Any]], None]
MAX_PROGRAMS_AHEAD = MOST_KEPT - 2
"""More than this would be unloaded before their turn."""


class Scheduler:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.block_bytes = max((b.program.estimate_memory(b.width) for b in blocks), default=1)
        self.devices = hardware.workers()[: max(1, len(blocks))]
        if hardware.on_cpu():  # the cores share one memory
            self.devices = self.devices[: max(1, hardware.memory() // self.block_bytes)]
        self.tally = Tally(blocks, len(self.devices))
        self._waiting: dict[Program, deque[Block]] = {}
        for block in blocks:
            self._waiting.setdefault(block.program, deque()).append(block)
        self._claimed: set[Program] = set()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._compilers = ThreadPoolExecutor(max(1, count_cores() - len(self.devices)))

    def run(
        self,
        deliver: Deliver,
        checkpoints: Path | None,
        every: float,
        progress: bool,
        deadline: float,
    ) -> Iterator[Block]:
        """Yield each block once its rows are delivered.

        At the deadline, on Ctrl-C or on an error, the blocks under way are checkpointed first.
        """
        hardware.use_compilation_cache()
        finished: queue.SimpleQueue[Block | BaseException] = queue.SimpleQueue()

        def open_checkpoint(block: Block) -> Checkpoint | None:
            return Checkpoint(checkpoints / block.name, every) if checkpoints else None

        def work(device: Any) -> None:
            try:
                while block := self._next():
                    if self._complete(block, device, open_checkpoint, deliver):
                        finished.put(block)
            except BaseException as error:
                if is_out_of_memory(error):
                    error = ExploraxError("ran out of memory; finished seeds are kept, with --out")
                finished.put(error)

        with (
            Display(self.tally, progress) as display,
            ThreadPoolExecutor(len(self.devices)) as pool,
        ):
            try:
                for device in self.devices:
                    pool.submit(work, device)
                left = len(self.blocks)
                while left and time.monotonic() < deadline:
                    display.refresh()
                    try:
                        result = finished.get(timeout=0.25)
                    except queue.Empty:
                        continue
                    if isinstance(result, BaseException):
                        raise result
                    left -= 1
                    yield result
            finally:
                with self._lock:
                    self._stop.set()
                    self._compilers.shutdown(wait=False, cancel_futures=True)
        while not finished.empty():  # a last checkpoint may have failed
            if isinstance(result := finished.get(), BaseException):
                raise result

    def _next(self) -> Block | None:
        """The first block that needs no waiting: one thread compiles while the others run."""
        with self._lock:
            if self._stop.is_set() or not self._waiting:
                return None
            if not hardware.on_cpu():
                self._compile_ahead()
            free = (p for p in self._waiting if p.is_compiled or p not in self._claimed)
            program = next(free, next(iter(self._waiting)))
            self._claimed.add(program)
            block = self._waiting[program].popleft()
            if not self._waiting[program]:
                del self._waiting[program]
            return block

    def _compile_ahead(self) -> None:
        """Use the host's other cores. An error is raised again when the program's turn comes."""
        for program, blocks in itertools.islice(self._waiting.items(), MAX_PROGRAMS_AHEAD):
            if program not in self._claimed:
                self._claimed.add(program)
                for device in self.devices:
                    for width in program.list_run_counts(device, blocks[0].width):
                        self._compilers.submit(program.compiled, device, width)

    def _complete(
        self,
        block: Block,
        device: Any,
        open_checkpoint: Callable[[Block], Checkpoint | None],
        deliver: Deliver,
    ) -> bool:
        """Run `block`, in halves if an accelerator lacks the memory. False if it was stopped."""
        is_divisible = block.width > 1 and not hardware.on_cpu()
        try:
            with self.tally.track_compilation():
                executables = block.program.compiled(device, block.width)
            if not is_divisible or executables.memory_bytes <= hardware.memory():
                return self._run_and_deliver(block, device, open_checkpoint(block), deliver)
        except Exception as error:
            if not (is_divisible and is_out_of_memory(error)):
                raise
        gc.collect()  # the traceback's frames hold the failed block's arrays
        halves = pack(block.program, math.ceil(block.width / 2), block.pieces)
        return all(self._complete(half, device, open_checkpoint, deliver) for half in halves)

    def _run_and_deliver(
        self, block: Block, device: Any, checkpoint: Checkpoint | None, deliver: Deliver
    ) -> bool:
        report = functools.partial(self.tally.add, block)
        history = run_block(block, device, checkpoint, self._stop, report)
        if history is None:
            return False
        lane = 0
        for piece in block.pieces:
            seconds = history.seconds * len(piece.seeds) / block.lanes
            made = {"block_width": block.width, "seconds": seconds}
            rows = history.rows(slice(lane, lane + len(piece.seeds)), piece.seeds)
            deliver(piece, rows, made | hardware.provenance(device))
            lane += len(piece.seeds)
        if checkpoint:
            checkpoint.delete()
        return True
