"""Time every agent, bonus and task, or those named, at two sizes. Each core takes one at a time.

The small size is a whole command, and the large one a call of `explorax.run`. Both start with an
empty compilation cache, and write checkpoints and a report. The floor is the traced arithmetic at
this core's peak rate, plus what is gathered, scattered or summed at the speed of its cache.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from typing import Any

import jax.numpy as jnp
import numpy as np

import explorax
from cases import timed
from explorax import registry
from explorax.backend.cost import Rates
from explorax.experiment.cells import resolve
from explorax.experiment.definition import define

SMALL_STEPS, LARGE_SECONDS = 3200, 1.5
LARGE = {
    "bernoulli_bandit": "arms=100", "bipolar_chain": "members=300", "chain": "length=150",
    "cartpole_swingup": "action_repeat=4", "deep_sea": "size=70", "detachment": "size=41",
    "disco_maze": "size=31", "key_door": "rooms=8", "linear_bandit": "arms=120",
    "mountain_car": "horizon=3000", "noisy_tv": "size=31", "parallel_chains": "members=300",
    "random_coin": "size=31", "revealing_action": "arms=100", "riverswim": "states=40",
    "sparse_bandit": "dimension=128",
}  # fmt: skip
FAMILY_TASKS = {"bandit": "linear_bandit", "tabular": "riverswim"}


def pairing(name: str) -> tuple[str, str]:
    if name in registry.tasks():
        return "random", name
    if name in registry.bonuses():
        return f"ppo+{name}", "key_door"
    family = registry.agents()[name].__module__.split(".")[2]
    return name, "parallel_chains" if name == "seed_sampling" else FAMILY_TASKS.get(
        family, "key_door"
    )


def peak_rates() -> Rates:
    square, block = jnp.ones((512, 512)), np.ones((2, 2**15), np.float32)
    product = min(timed(lambda: (square @ square).block_until_ready()) for _ in range(20)) / 512**3
    copy = min(timed(lambda: np.copyto(block[0], block[1])) for _ in range(200)) / 2**15
    return Rates(product, product, copy, copy, kernel=0)


def row(name: str) -> str:
    (agent, task), rates = pairing(name), peak_rates()
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", agent, task, "--seeds", "2", "--steps", str(SMALL_STEPS)]
        command = [sys.executable, "-m", "explorax", *words, "--out", f"{folder}/small"]
        small = timed(lambda: subprocess.run(command, check=True, capture_output=True))

        settings = dict([f"{task}.{LARGE[task]}".split("=")])

        def program(steps: int) -> Any:
            experiment = define(agents=agent, tasks=task, seeds=1, steps=steps, set=settings)
            return resolve(experiment)[1][0].program

        trial = program(10**5)
        seeds, least = trial.cpu_width, SMALL_STEPS * min(trial.actors, 8)
        steps = int(np.clip(10**5 * LARGE_SECONDS / trial.seconds(seeds), least, 10**6))
        options: Any = {"seeds": seeds, "steps": steps, "settings": settings, "progress": False}
        large = timed(lambda: explorax.run(agent, task, out=f"{folder}/large", **options))
        training = explorax.load(f"{folder}/large").leaderboard()["seconds"].sum()
    floor, total = program(steps).seconds(seeds, rates), seeds * steps
    times = f"{small:.1f} | {seeds} x {steps:,} | {large:.1f} | {total / training:,.0f}"
    return f"| `{name}` | {times} | {training / floor:.1f} |"


def worker(core: int) -> Any:
    """Pinned from its start, so that JAX makes threads for one core. Its commands inherit that."""
    os.sched_setaffinity(0, {core})
    return multiprocessing.get_context("spawn").Pool(1)


if __name__ == "__main__":
    names = sys.argv[1:] or [*registry.agents(), *registry.bonuses(), *registry.tasks()]
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    workers = [worker(core) for core in os.sched_getaffinity(0)]
    rows = [workers[n % len(workers)].apply_async(row, [name]) for n, name in enumerate(names)]
    print("| Name | Small, s | Large: seeds x steps | Large, s | Steps/s | Times its floor |")
    print("|---|---:|---:|---:|---:|---:|")
    for line in rows:
        print(line.get(), flush=True)
