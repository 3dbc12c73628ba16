"""Compile training programs for an H100, with no GPU present, and count what one step costs.

With an agent, print its counts as JSON. With `all`, print a row for every agent, bonus and task.
With neither, print each family beside its plain implementation. These are counts, not timings.
"""

import argparse
import functools
import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import h100
from cases import CASES
from explorax import ExploraxError, registry
from explorax.backend.compiler import Executable, count_cores, get_compiler_options
from explorax.engine.executables import TRAINING_SCOPE
from explorax.experiment.cells import resolve
from explorax.experiment.definition import define, parse_assignments
from hlo_counts import HloModule, summarize_events
from methods import pairing
from time_plain import TRAINERS

STEPS_PER_ACTOR = 64_000
PLAIN_CASES = ("q_learning", "ucbvi", "psrl", "dqn", "dqn_swingup", "prior_dqn", "ppo", "ppo_rnd")
OTHER_FAMILIES = ("thompson", "r2d2", "go_explore")

Counts = dict[str, float]


def count_explorax(agent: str, task: str, seeds: int, settings: dict[str, Any]) -> Counts:
    """Return the counts of the executable that trains `agent`, for one step of each actor."""
    budget = {"steps": STEPS_PER_ACTOR, "per_actor": True}
    _, cells = resolve(define(agents=agent, tasks=task, seeds=seeds, set=settings, **budget))
    if len(cells) > 1 or not cells[0].task.batchable:
        raise ExploraxError("give one agent, one pure-JAX task and one value for each setting")
    program = cells[0].program
    functions = program.get_functions("gpu")
    lowered = functions.lower_advance(h100.DEVICE, seeds, by_segment=True)
    executable = Executable(lowered, get_compiler_options(h100.DEVICE))
    module = HloModule(executable.compiled.as_text())
    events = list(module.list_loop_events(module.find_loop(TRAINING_SCOPE)))
    return summarize_events(events, functions.segment_steps) | {
        "compiled_memory_bytes": executable.memory_bytes,
        "estimated_memory_bytes": program.estimate_memory(seeds),
    }


def count_plain(case_name: str, seeds: int) -> Counts:
    """Return the counts of a plain `jit(vmap(scan))`, compiled with XLA's default options."""
    sharding, case = jax.sharding.SingleDeviceSharding(h100.DEVICE), CASES[case_name]
    if case.agent == "dqn":  # a longer run's replay of dense observations would not fit the card
        case = CASES[f"gpu_{case_name}"]
    train = jax.jit(jax.vmap(lambda seed: TRAINERS[case.agent](case, jax.random.key(seed))))
    compiled = train.lower(jax.ShapeDtypeStruct((seeds,), np.int32, sharding=sharding)).compile()
    events = list(HloModule(str(compiled.as_text())).list_events("ENTRY"))
    return summarize_events(events, case.steps / registry.make_agent(case.agent).actors)


def format_row(agent: str, task: str, counts: Counts, plain: Counts | None = None) -> str:
    cells = [f"`{agent}`", task]
    for key, unit, precision in (
        ("launches_per_step", 1, ".1f"),
        ("host_syncs_per_step", 1, ".3f"),
        ("bytes_per_step", 1e6, ",.1f"),
    ):
        baseline = f" ({plain[key] / unit:{precision}})" if plain else ""
        cells.append(f"{counts[key] / unit:{precision}}{baseline}")
    cells += [f"{counts[f'{kind}_memory_bytes'] / 1e6:,.0f}" for kind in ("compiled", "estimated")]
    return f"| {' | '.join(cells)} |"


def measure_case(seeds: int, name: str) -> str:
    if name not in PLAIN_CASES:
        return measure_method(seeds, name)
    case = CASES[name]
    counts = count_explorax(case.agent, case.task, seeds, case.settings)
    return format_row(case.agent, case.task, counts, count_plain(name, seeds))


def measure_method(seeds: int, name: str) -> str:
    agent, task = pairing(name)
    return format_row(agent, task, count_explorax(agent, task, seeds, {}))


def generate_table(measure: Callable[[str], str], names: list[str]) -> Iterator[str]:
    yield "| Agent | Task | Launches | Host syncs | Traffic, MB | Memory, MB | Its estimate, MB |"
    yield "|---|---|---:|---:|---:|---:|---:|"
    with ProcessPoolExecutor(count_cores(), multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(measure, names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", nargs="?", help="an agent such as ppo+rnd, or all")
    parser.add_argument("--task", default="deep_sea")
    parser.add_argument("--seeds", type=int, default=1024)
    parser.add_argument("--set", action="append", default=[], metavar="NAME.KEY=VALUE")
    arguments = parser.parse_args()
    if arguments.agent in (None, "all"):
        every_name = [*registry.agents(), *registry.bonuses(), *registry.tasks()]
        names = every_name if arguments.agent else [*PLAIN_CASES, *OTHER_FAMILIES]
        measure = measure_method if arguments.agent else measure_case
        print(f"One step of each actor of {arguments.seeds:,} seeds; plain's in parentheses.\n")
        for line in generate_table(functools.partial(measure, arguments.seeds), names):
            print(line, flush=True)
        return
    try:
        settings = parse_assignments(arguments.set)
        print(
            json.dumps(count_explorax(arguments.agent, arguments.task, arguments.seeds, settings))
        )
    except ExploraxError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
