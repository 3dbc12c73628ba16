"""What a folder's manifest becomes when a request is added to it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from explorax.errors import ExploraxError
from explorax.store import CellRecord, ExperimentRecord, Identity, Manifest, Store


def merged(
    store: Store, records: Mapping[str, ExperimentRecord], cells: Sequence[Identity], replaced: str
) -> tuple[Manifest, list[str]]:
    """A folder may gain agents, tasks, seeds and grid values. What it holds may not change.

    Results of code that has been edited since, and old cells of the experiment `replaced`, are set
    aside: their files stay, and reports leave them out. Also returns what to tell the user.
    """
    manifest, outdated = store.manifest(), set[str]()
    under_way = any(store.checkpoints.glob("*")) or store.shared
    for name, asked in records.items():
        held, wanted = manifest.experiments.get(name, ExperimentRecord()), set(asked.cells)
        stored = dict.fromkeys(own for own in held.cells if under_way or store.files(own))
        new = [c for c in cells if c.experiment == name and c.id not in stored]
        aside = []
        for cell_id, old in ((own, store.cell(own)) for own in stored if own not in wanted):
            edited = list(_edited(old, new))
            outdated |= set(edited)
            if edited or name == replaced:
                aside.append(cell_id)
            elif difference := next(filter(None, (_conflict(old, own) for own in new)), None):
                raise ExploraxError(
                    f"{store.path} holds {old.agent} on {old.task} with different settings "
                    f"({difference}); choose another output folder"
                )
        kept = [cell_id for cell_id in stored if cell_id not in aside]
        update = {
            "keys": list(dict.fromkeys([*(held.keys if kept else []), *asked.keys])),
            "rank_by": asked.rank_by or held.rank_by,
            "cells": list(dict.fromkeys([*kept, *asked.cells])),
        }
        manifest.experiments[name] = asked.model_copy(update=update)
    stale = f"has been edited, so its results in {store.path} are stale and are set aside."
    return manifest, [f"{part} {stale}" for part in sorted(outdated)]


def _edited(old: CellRecord, new: Sequence[Identity]) -> Iterator[str]:
    now = {name: version for cell in new for name, version in cell.versions.items()}
    return (
        name for name in old.users_code if now.get(name, old.versions[name]) != old.versions[name]
    )


def _conflict(old: Identity, new: Identity) -> str | None:
    """How a stored cell that was not asked for clashes with a new one."""
    if old.task != new.task:
        return None

    def facts(cell: Identity) -> dict[str, Any]:
        own = cell.agent_settings if old.agent == new.agent else {}
        shared = old.versions.keys() & new.versions.keys()
        versions = {f"version of {name}": cell.versions[name] for name in sorted(shared)}
        budget = {"steps": cell.steps, "stop_when_solved": cell.stop_when_solved}
        return own | cell.task_settings | versions | budget

    if old.agent != new.agent and old.task_settings != new.task_settings:
        return None
    before, now = facts(old), facts(new)
    for key in before | now:
        if before.get(key) != now.get(key):
            return f"{key} was {before.get(key)}, now {now.get(key)}"
    return None
