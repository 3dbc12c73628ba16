"""Run every agent, bonus and task briefly into a folder, or compare two such folders.

Run it on an accelerator and with JAX_PLATFORMS=cpu, then give it both folders.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import explorax
from explorax import registry
from explorax.backend.compiler import count_cores
from explorax.reports import agreement
from methods import pairing

NEURAL_SEEDS, OTHER_SEEDS, STEPS, MOST_ACTORS = 32, 256, 1600, 16


def run(name: str, folder: Path) -> None:
    agent, task = pairing(name)
    neural = task == "key_door" and agent != "random"
    actors = getattr(registry.make_agent(agent), "actors", 1)
    settings = {"key_door.rooms": 2, "key_door.size": 3} if neural else {}
    if neural and (actors == 1 or agent == "r2d2"):  # these would never meet a reward there
        task, settings = "deep_sea", {"deep_sea.size": 6}
    explorax.run(
        agent,
        task,
        seeds=NEURAL_SEEDS if neural else OTHER_SEEDS,
        steps=STEPS * min(actors, MOST_ACTORS),
        settings=settings,
        out=folder / name,
        progress=False,
    )


def run_all(folder: Path) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the processes share an accelerator
    names = [*registry.agents(), *registry.bonuses(), *registry.tasks()]
    with ProcessPoolExecutor(count_cores(), multiprocessing.get_context("spawn")) as pool:
        for name, job in [(name, pool.submit(run, name, folder)) for name in names]:
            print(name, job.exception() or "ran", flush=True)


def compare(*folders: Path) -> None:
    first, second = (
        [cell for own in sorted(folder.iterdir()) for cell in explorax.load(own).cells]
        for folder in folders
    )
    table = agreement.between(first, second)
    print(
        table.drop(columns="experiment").to_string(index=False), agreement.summary(table), sep="\n"
    )


if __name__ == "__main__":
    (run_all if len(sys.argv) == 2 else compare)(*map(Path, sys.argv[1:]))
