"""An experiment's cells: each an agent and a task, with all their settings resolved and checked."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from explorax import loading, registry
from explorax.core.agent import Agent
from explorax.engine.loop import Loop, declared
from explorax.engine.program import Program, program_for
from explorax.errors import ExploraxError, unknown
from explorax.experiment import grid
from explorax.experiment.definition import Experiment, load_tuned
from explorax.metrics import CURVE_METRICS, MAPS
from explorax.store import EVERY_AGENT, CellRecord, ExperimentRecord, Identity
from explorax_envs import Spec, Task

MAX_CELLS = 10_000
MAX_ROWS = 10_000_000
MAX_STEPS_PER_ACTOR = 2_000_000_000
ALWAYS_SHOWN = ("atari.protocol",)

Entry = tuple[str, Agent, grid.Grid]


@dataclass(frozen=True, eq=False)
class Cell:
    identity: Identity
    agent: Agent
    task: Task
    seeds: range

    @functools.cached_property
    def id(self) -> str:
        return self.identity.id

    @functools.cached_property
    def program(self) -> Program:
        steps = self.identity.steps // self.agent.actors
        return program_for(
            self.agent, Loop(self.task.generic, steps, self.identity.stop_when_solved)
        )

    def record(self) -> CellRecord:
        steps = np.array(self.program.points, float) * self.agent.actors
        parts = (*grid.components(self.agent), self.task)
        bound = self.task.regret_bound(steps)
        return CellRecord(
            **self.identity.model_dump(),
            method=registry.full_name(self.agent),
            actors=self.agent.actors * self.task.spec.team,
            horizon=self.task.spec.horizon,
            fixed_length=self.task.spec.fixed_length,
            optimal_value=self.task.optimal_value,
            scores=sorted(self.program.scores),
            places=self.task.places,
            privileges=sorted(self.agent.privileges),
            frames_per_step=self.task.frames_per_step,
            regret_bound=[] if bound is None else list(zip(steps, bound, strict=True)),
            agent_reference=registry.agent_reference(self.agent),
            task_reference=registry.task_reference(self.task),
            changed=[
                k for k, v in self.identity.settings.items() if self._defaults.get(k, ...) != v
            ],
            users_code=[part.name for part in parts if loading.source_digest(part)],
        )

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        """The settings that the references alone would give."""
        agent, task = registry.agent_reference(self.agent), registry.task_reference(self.task)
        if not (agent and task):
            return {}
        named = registry.make_agent(agent).preset(*self.task.presets)
        return grid.described(named) | grid.described(registry.make_task(task))


def resolve(experiment: Experiment) -> tuple[ExperimentRecord, list[Cell]]:
    """Refuses what cannot run, and compiles nothing."""
    plain = [registry.make_agent(agent) for agent in experiment.agents]
    labelled = [registry.make_agent(variant.agent) for variant in experiment.variants]
    tasks = [task for given in experiment.tasks for task in registry.make_tasks(given)]
    shared = grid.parse_grid(experiment.set, [*plain, *labelled, *tasks])
    entries = [(registry.full_name(agent), agent, shared) for agent in plain]
    for variant, agent in zip(experiment.variants, labelled, strict=True):
        entries.append((variant.label, agent, shared | grid.parse_grid(variant.set, [agent])))
    if experiment.tuned:
        entries = _with_tuned(entries, experiment.tuned)

    count = sum(grid.grid_size(own, agent) for _, agent, own in entries)
    count *= sum(grid.grid_size(shared, task) for task in tasks)
    if count > MAX_CELLS or count * experiment.seeds > MAX_ROWS:
        raise ExploraxError(
            f"{count:,} cells x {experiment.seeds:,} seeds is over the limit of "
            f"{MAX_CELLS:,} cells or {MAX_ROWS:,} rows"
        )
    _check_preset(experiment.preset, [*plain, *labelled])
    cells = [
        _cell(experiment, label, configured, task)
        for task in (own for task in tasks for own in grid.expand(shared, task))
        for label, agent, own in entries
        for configured in grid.expand(own, agent.preset(*task.presets, experiment.preset))
    ]

    keys = [key for subject in (*plain, *tasks) for key in grid.changed_keys(subject)]
    keys = list(dict.fromkeys([*shared, *keys, *(key for *_, own in entries for key in own)]))
    keys += [
        key
        for key in ALWAYS_SHOWN
        if key not in keys and any(key in c.identity.settings for c in cells)
    ]
    _check_distinct(cells)
    _check_plots(experiment, keys)
    ids = [cell.id for cell in cells]
    return ExperimentRecord(
        title=experiment.title,
        keys=keys,
        plots=experiment.plots,
        rank_by=experiment.rank_by,
        cells=ids,
    ), cells


def _with_tuned(entries: list[Entry], path: Path) -> list[Entry]:
    """What the experiment itself sets comes first."""
    tuned = load_tuned(path)
    if not any(registry.full_name(agent) in tuned for _, agent, _ in entries):
        raise ExploraxError(
            f"{path} has settings for none of these agents, but for: {', '.join(tuned)}"
        )
    try:
        return [
            (label, agent, grid.parse_grid(tuned.get(registry.full_name(agent), {}), [agent]) | own)
            for label, agent, own in entries
        ]
    except ExploraxError as error:
        raise ExploraxError(f"{path}: {error}") from None


@functools.lru_cache(maxsize=64)
def _declared(task: Task) -> Spec:
    prior = jax.eval_shape(lambda: task.prior(task.draw(jax.random.key(0))))
    return dataclasses.replace(declared(task), prior=prior)


def unmet_need(agent: Agent, task: Task, steps: int = 0) -> str | None:
    """Why the agent cannot run on the task, or None if it can."""
    if need := task.unmet_need(agent.actors):
        return f"{task.name} needs {need}"
    for component in grid.components(agent.bind(dataclasses.replace(_declared(task), steps=steps))):
        if need := component.unmet_need():
            return f"{component.name} needs {need}"
    return None


def _cell(experiment: Experiment, label: str, agent: Agent, task: Task) -> Cell:
    if need := unmet_need(agent, task):
        agents = [name for name, cls in registry.agents().items() if not unmet_need(cls(), task)]
        tasks = [name for name, cls in registry.tasks().items() if not unmet_need(agent, cls())]
        message = f"{label} cannot run on {task.title}: {need}"
        if tasks and agents:  # otherwise the fault is in the settings
            message += f". Agents that fit: {', '.join(agents)}. Tasks that fit: {', '.join(tasks)}"
        raise ExploraxError(message)
    steps = experiment.steps
    if steps is None:
        if task.spec.horizon is None:
            raise ExploraxError(f"{task.name} has no horizon, so give the budget in steps")
        steps = task.spec.horizon * (experiment.episodes or 0)
    steps *= agent.actors if experiment.per_actor else 1
    if not 1 <= steps // agent.actors <= MAX_STEPS_PER_ACTOR:
        raise ExploraxError(
            f"{steps:,} steps among the {agent.actors} actor(s) of {label}: "
            f"each needs between 1 and {MAX_STEPS_PER_ACTOR:,}"
        )
    if need := unmet_need(agent, task, steps // agent.actors):
        raise ExploraxError(f"{label} cannot run for {steps:,} steps: {need}")
    identity = Identity(
        experiment=experiment.name,
        agent=label,
        task=task.title,
        steps=steps,
        stop_when_solved=experiment.stop_when_solved,
        agent_settings=grid.described(agent),
        task_settings=grid.described(task),
        versions={part.name: _version(part) for part in (*grid.components(agent), task)},
    )
    return Cell(identity, agent, task, experiment.seed_range)


def _version(component: Any) -> int | str:
    marks = (loading.source_digest(component), getattr(component, "fingerprint", None))
    marked = [mark for mark in marks if mark]
    return " ".join([str(component.version), *marked]) if marked else component.version


def _check_preset(name: str, agents: list[Agent]) -> None:
    classes = [cls for a in agents for part in grid.components(a) for cls in type(part).__mro__]
    known = dict.fromkeys(name for cls in classes for name in vars(cls).get("presets", {}))
    if name and name not in known:
        raise unknown("preset of these agents", name, known)


def _check_distinct(cells: list[Cell]) -> None:
    """Rows that carry the same names and settings must be the same experiment."""
    seen = set()
    for identity in (cell.identity for cell in cells):
        key = (identity.agent, identity.task, repr(identity.settings))
        if key in seen:
            raise ExploraxError(f"{identity.agent} on {identity.task} is asked for twice")
        seen.add(key)


def _check_plots(experiment: Experiment, keys: list[str]) -> None:
    for plot in experiment.plots:
        if plot.y in MAPS:
            continue
        over_time = plot.x in ("steps", "episodes")
        general = [f"{kind}.{key.rpartition('.')[2]}" for kind in grid.KINDS for key in keys]
        for axis in filter(None, (plot.x, plot.across)):
            if axis not in ("steps", "episodes", EVERY_AGENT, *keys, *general):
                raise unknown("plot axis", axis, ["steps", "episodes", EVERY_AGENT, *keys])
        if plot.y not in CURVE_METRICS if over_time else plot.y == "episode_return":
            raise ExploraxError(f"{plot.y} cannot be plotted against {plot.x}")
