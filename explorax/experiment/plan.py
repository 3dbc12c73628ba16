"""What is left to run in an output folder, and running it."""

import contextlib
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import pyarrow as pa

from explorax.engine import hardware
from explorax.engine.block import Block, Piece, pack
from explorax.engine.program import Program
from explorax.engine.progress import duration
from explorax.engine.scheduler import Scheduler
from explorax.errors import ExploraxError, UnfinishedError
from explorax.experiment.cells import Cell, resolve
from explorax.experiment.definition import Experiment, Launch
from explorax.experiment.merging import merged
from explorax.experiment.sharing import Shard
from explorax.metrics import NEEDS, TIMES
from explorax.reports import gathering
from explorax.reports.results import Results
from explorax.store import SET_APART, TUNING_SEEDS, ExperimentRecord, Manifest, Store

BYTES_A_POINT, BYTES_A_PLACE = 112, 16  # of a curve and a map, with a report's copies


class Request:
    """Experiments that have passed every check that needs no output folder."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.records: dict[str, ExperimentRecord] = {}
        self.cells: list[Cell] = []
        for experiment in experiments:
            if experiment.accelerator_seeds and not hardware.on_cpu():
                experiment = experiment.with_seeds(experiment.accelerator_seeds)
            try:
                self.records[experiment.name], cells = resolve(experiment)
            except ExploraxError as error:
                raise ExploraxError(f"{experiment.place}{error}") from error.__cause__
            self.cells += cells
        available = hardware.memory()
        for cell in self.cells:
            if reason := _refusal(cell, self.records[cell.identity.experiment].rank_by, available):
                raise ExploraxError(f"{cell.identity.agent} on {cell.identity.task} {reason}")
        needed, available = sum(map(_report_bytes, self.cells)), hardware.host_memory()
        if needed > available:
            raise ExploraxError(
                f"the results of so many seeds need {_size(needed)}; {_size(available)} is free"
            )


def _report_bytes(cell: Cell) -> int:
    places = math.prod(cell.task.places or (0,))
    return len(cell.seeds) * (BYTES_A_POINT * len(cell.program.points) + BYTES_A_PLACE * places)


def _refusal(cell: Cell, metric: str | None, available: int) -> str | None:
    program = cell.program
    needed = program.estimate_memory(program.cpu_width if hardware.on_cpu() else 1)
    if needed > available:
        return f"needs {_size(needed)}; {_size(available)} is free"
    unevaluated = metric == "eval_return" and not cell.task.evaluation_episodes
    if unevaluated or (metric in NEEDS and NEEDS[metric] not in program.scores):
        return f"cannot be ranked by {metric}: the task has none"
    if not cell.identity.stop_when_solved:
        return None
    if "success" not in program.scores:
        return "cannot stop when solved: the task has no solved rule"
    if program.privileges & SET_APART or (metric and metric not in TIMES):
        return f"cannot stop when solved: {metric or 'eval_return'} needs the whole budget"
    return None


class Plan:
    def __init__(
        self, request: Request, store: Store | None, launch: Launch, replaced: str = ""
    ) -> None:
        self.request, self.launch = request, launch
        identities = [cell.identity for cell in request.cells]
        self.manifest, self.notices = (
            merged(store, request.records, identities, replaced)
            if store
            else (Manifest.empty(), [])
        )
        work: dict[Program, list[Piece]] = {}
        for cell in request.cells:
            _check_one_kind_of_seeds(cell, store)
            if cell.program.first_update > cell.program.last_update:
                self.notices.append(
                    f"{cell.identity.agent} on {cell.identity.task} first learns after "
                    f"{cell.program.first_update:,} steps of each actor, so never in this budget."
                )
            work.setdefault(cell.program, []).append(
                Piece(cell.id, cell.agent, cell.task, cell.seeds)
            )
        own: dict[str, list[range]] = {cell.id: [] for cell in request.cells}
        for piece in _shard(launch).share(work):
            own[piece.cell].append(piece.seeds)
        self.missing = {c: store.missing(c, seeds) if store else seeds for c, seeds in own.items()}
        pieces = {
            program: [p._replace(seeds=seeds) for p in whole for seeds in self.missing[p.cell]]
            for program, whole in work.items()
        }
        self.blocks: list[Block] = []
        for program, left in pieces.items():
            if left:  # the width ignores what is done, so that checkpoints still fit their blocks
                lanes = sum(len(seeds) for piece in work[program] for seeds in own[piece.cell])
                self.blocks += pack(program, hardware.block_width(program, lanes), left)
        self.scheduler = Scheduler(self.blocks)

    def describe(self) -> str:
        """The dry run."""
        lines, scheduler = list(self.notices), self.scheduler
        for cell in self.request.cells:
            identity, keys = cell.identity, self.request.records[cell.identity.experiment].keys
            settings = [f"{k}={v}" for k, v in identity.settings.items() if k in keys]
            left = sum(map(len, self.missing[cell.id]))
            lines.append(
                f"{' '.join([identity.agent, 'on', identity.task, *settings])}: "
                f"{left:,} of {len(cell.seeds):,} seeds to run, {identity.steps:,} steps each"
            )
        memory = scheduler.block_bytes * len(scheduler.devices) if self.blocks else 0
        time = f"roughly {duration(scheduler.tally.seconds_left)}, from a count of operations"
        time += scheduler.tally.caveat
        return "\n".join(
            [
                *lines,
                f"cells: {len(self.request.cells):,}, in {len(self.blocks):,} blocks",
                f"compilations: {len(scheduler.tally.blocks)}",
                f"memory: {_size(memory)} on {len(scheduler.devices)} worker(s), besides JAX",
                f"estimated time: {time}",
            ]
        )

    def run(self, store: Store, draws: bool) -> dict[str, list[Path]]:
        """Run the missing seeds. Returns the plots that a suite `draws` along the way."""
        experiment_of = {cell.id: cell.identity.experiment for cell in self.request.cells}
        left = Counter(experiment_of[piece.cell] for b in self.blocks for piece in b.pieces)

        def deliver(piece: Piece, rows: pa.Table, provenance: dict[str, Any]) -> None:
            store.write(piece.cell, piece.seeds, rows, provenance)

        launch, drawn = self.launch, {}
        checkpoints = store.checkpoints if launch.out else None
        running: Any = self.scheduler.run(
            deliver, checkpoints, launch.checkpoint_every, launch.progress, launch.deadline
        )
        with contextlib.closing(running):
            for name in (experiment_of[piece.cell] for block in running for piece in block.pieces):
                left[name] -= 1
                if draws and not left[name] and left.total():
                    drawn[name] = Results(store.path, gathering.read(store, [name])).write_plots()
                    if launch.progress:
                        print(
                            *(f"drew {path}\n" for path in drawn[name]),
                            sep="",
                            end="",
                            file=sys.stderr,
                        )
        return drawn


def execute(
    request: Request,
    launch: Launch,
    folder: Path | None = None,
    replaced: str = "",
    whole: bool = False,
    report: bool = True,
) -> Results:
    """Run what the folder lacks. With `whole`, results that still lack seeds are not returned."""
    shard = _shard(launch)
    if launch.out is None and (shard.of > 1 or launch.time_limit):
        raise ExploraxError("shards, hosts and time limits need a folder to save to: give --out")
    with (
        tempfile.TemporaryDirectory() as scratch,
        (store := Store(folder or launch.out or scratch)).locked(*shard),
    ):
        with store.editing():
            plan = Plan(request, store, launch, replaced)
            store.register(plan.manifest, [cell.record() for cell in request.cells])
            if plan.blocks:
                gathering.read(store)  # names a damaged file now, and not after the work
        for notice in plan.notices:
            print(notice, file=sys.stderr)
        report &= launch.out is not None
        drawn = plan.run(store, draws=report and shard.of == 1)
        with store.editing():
            left = sum(len(gap) for c in request.cells for gap in store.missing(c.id, [c.seeds]))
            experiments = gathering.read(store)
            rest = f"{left:,} seeds are left, for the other shards or the same command again."
            if not experiments or (left and whole):
                raise UnfinishedError(f"Nothing to report yet: {rest}")
            if left:
                print(f"The results are partial: {rest}", file=sys.stderr)
            else:
                with contextlib.suppress(OSError):  # it may hold the blocks of another request
                    store.checkpoints.rmdir()
            results = Results(store.path, experiments)
            if report:
                results.write(drawn)
    return results


def _check_one_kind_of_seeds(cell: Cell, store: Store | None) -> None:
    every = [cell.seeds, *(store.files(cell.id) if store else ())]
    if len({seeds.start >= TUNING_SEEDS for seeds in every}) > 1:
        raise ExploraxError(
            f"{cell.identity.agent} on {cell.identity.task} would pool reporting seeds with "
            f"tuning seeds, which start at {TUNING_SEEDS}; give each kind its own folder"
        )


def _shard(launch: Launch) -> Shard:
    host = Shard(jax.process_index(), jax.process_count())
    return (Shard.parse(launch.shard) if launch.shard else Shard()).within(host)


def _size(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
