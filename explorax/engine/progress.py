"""How far a run has come: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Self

import rich.console
import rich.progress

from explorax.backend import cost
from explorax.engine import hardware
from explorax.engine.block import Block

FIRST_LINE_SECONDS, LINE_SECONDS = 2, 10
COMPILE_SECONDS = 4
TRUSTED_AFTER_SECONDS = 0.5


class Tally:
    """Work done and time spent per program. Workers write it; the display reads it."""

    def __init__(self, blocks: Sequence[Block], workers: int) -> None:
        self.workers = workers
        self.blocks = Counter(block.program for block in blocks)
        widths = {block.program: block.width for block in blocks}
        rates = cost.USUAL if hardware.on_cpu() else cost.ACCELERATOR
        self.guess = {program: program.seconds(width, rates) for program, width in widths.items()}
        self.steps = self.compiling_count = 0
        self._widths = widths
        self._done = dict.fromkeys(self.blocks, 0.0)  # in blocks
        self._timed = dict.fromkeys(self.blocks, 0.0)  # the same, less what was resumed
        self._spent = dict.fromkeys(self.blocks, 0.0)
        self._lock = threading.Lock()

    def add(self, block: Block, steps: int, seconds: float | None) -> None:
        program = block.program
        share = steps / program.points[-1] * block.width / self._widths[program]
        with self._lock:
            self.steps += steps * block.lanes * program.actors if seconds else 0
            self._done[program] += share
            if seconds is not None:
                self._timed[program] += share
                self._spent[program] += seconds

    @contextlib.contextmanager
    def track_compilation(self) -> Iterator[None]:
        """Count the calling worker as waiting for the compiler, inside a `with` statement."""
        with self._lock:
            self.compiling_count += 1
        try:
            yield
        finally:
            with self._lock:
                self.compiling_count -= 1

    @property
    def done_fraction(self) -> float:
        """The share of the work that is finished, with each block weighted by its traced cost."""
        total = sum(self.guess[program] * count for program, count in self.blocks.items())
        done = sum(self.guess[program] * count for program, count in self._done.items())
        return min(1.0, done / total) if total else 1.0

    @property
    def seconds_left(self) -> float:
        """From measured speed for the programs that have run, and traced cost for the rest."""
        total = 0.0
        for program, blocks in self.blocks.items():
            each = self.guess[program]
            if self._spent[program] > TRUSTED_AFTER_SECONDS and self._timed[program]:
                each = self._spent[program] / self._timed[program]
            total += (blocks - self._done[program]) * each
            total += 0 if program.is_compiled else COMPILE_SECONDS
        return max(0.0, total) / self.workers

    @property
    def caveat(self) -> str:
        """A program's traced cost is that of its whole budget."""
        early = any(p.loop.stop_when_solved and not done for p, done in self._done.items())
        return "; less if seeds solve early" * early


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))


class Display:
    def __init__(self, tally: Tally, shown: bool) -> None:
        self.tally, self.shown = tally, shown
        self._began = time.monotonic()
        self._next_line = self._began + FIRST_LINE_SECONDS
        console = rich.console.Console(stderr=True)
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            auto_refresh=False,
            disable=not (shown and sys.stderr.isatty()),
        )
        self._task = self._bar.add_task("compiling", total=1)

    def __enter__(self) -> Self:
        if self.shown and self.tally.blocks:
            print(f"Running on {hardware.describe_devices()}.", file=sys.stderr, flush=True)
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.refresh(last=True)
        if not self._bar.disable:
            self._bar.stop()

    def refresh(self, last: bool = False) -> None:
        now, tally = time.monotonic(), self.tally
        elapsed, left = now - self._began + 1e-9, tally.seconds_left
        text = (
            f"{tally.done_fraction:.0%} of the work, {tally.steps / elapsed:,.0f} steps/s, "
            f"{duration(elapsed)} so far, {duration(left)} left{tally.caveat}"
        )
        if tally.compiling_count:
            text = f"compiling; {text}"
        if not self._bar.disable:
            self._bar.update(
                self._task, completed=tally.done_fraction, description=text, refresh=True
            )
        elif self.shown and (last or now >= self._next_line):
            self._next_line = now + LINE_SECONDS
            print(text, file=sys.stderr, flush=True)
