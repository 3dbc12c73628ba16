"""Reading the experiments of one folder or of several."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from explorax.reports.scores import CellResult
from explorax.store import ExperimentRecord, Store


class Gathered(NamedTuple):
    record: ExperimentRecord
    cells: list[CellResult]


def read(store: Store, only: Sequence[str] | None = None) -> dict[str, Gathered]:
    """The experiments that have any finished seeds."""
    found = {}
    for name, record in store.manifest().experiments.items():
        files = {cell: list(store.read(cell)) for cell in record.cells if name in (only or [name])}
        cells = [
            CellResult.pooled([CellResult(stored, rows, [made]) for rows, made in own])
            for cell, own in files.items()
            if own and (stored := store.cell(cell))
        ]
        if cells:
            found[name] = Gathered(record, cells)
    return found


def merge(stores: Sequence[Store]) -> dict[str, Gathered]:
    """An experiment joins one from an earlier folder if the two have a contest in common."""
    merged = read(stores[0])
    for store in stores[1:]:
        earlier = list(merged)
        for name, own in read(store).items():
            contests = {cell.contest for cell in own.cells}
            homes = [n for n in earlier if _shards(merged[n], own)]
            homes += [n for n in earlier if contests & {cell.contest for cell in merged[n].cells}]
            if homes:
                home = name if name in homes else homes[0]
                merged[home] = _together(merged[home], own, store.path.name)
            else:
                while name in merged:
                    name += f"-{store.path.name}"
                merged[name] = own
    return merged


def _shards(first: Gathered, second: Gathered) -> bool:
    """Whether they are parts of one request, whichever of its cells each has finished."""
    return (
        first.record.cells == second.record.cells
        and first.cells[0].tuning == second.cells[0].tuning
    )


def _together(home: Gathered, guest: Gathered, folder: str) -> Gathered:
    """The seeds of one cell pool. Another cell under the same label is told apart by its folder."""
    cells = list(home.cells)
    labels = {_row(cell) for cell in cells}
    places = {cell.record.what: number for number, cell in enumerate(cells)}
    clashes = {
        cell.record.agent
        for cell in guest.cells
        if _row(cell) in labels and cell.record.what not in places and not _shards(home, guest)
    }
    for cell in guest.cells:
        if cell.record.agent in clashes:
            record = cell.record.model_copy(update={"agent": f"{cell.record.agent} [{folder}]"})
            cells.append(dataclasses.replace(cell, record=record))
        elif (number := places.get(cell.record.what)) is not None:
            cells[number] = CellResult.pooled([cells[number], cell])
        else:
            cells.append(cell)
    update = {
        "title": home.record.title or guest.record.title,
        "keys": list(dict.fromkeys([*home.record.keys, *guest.record.keys])),
        "plots": home.record.plots or guest.record.plots,
        "rank_by": home.record.rank_by or guest.record.rank_by,
    }
    return Gathered(home.record.model_copy(update=update), cells)


def _row(cell: CellResult) -> tuple[str, str]:
    return cell.record.agent, cell.contest
