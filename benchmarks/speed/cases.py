"""The work that every contender is timed on. Uses only the standard library."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Case:
    agent: str
    task: str
    work: str
    seeds: int
    steps: int
    peers: tuple[str, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    gpu: bool = False


DQN_SETTINGS = {"dqn.batch_size": 128, "dqn.warmup": 128}
DQN_WORK = "64x64, batch 128, 1 update a step, replay 10,000"

CASES = {
    "q_learning": Case("q_learning", "riverswim", "epsilon 0.1", 4096, 20_000, ("rlberry",)),
    "psrl": Case("psrl", "riverswim", "1 plan an episode", 1024, 4000, ()),
    "ucbvi": Case("ucbvi", "riverswim", "1 plan an episode", 1024, 10_000, ("rlberry",)),
    "dqn": Case(
        "dqn", "deep_sea", DQN_WORK, 2, 10_020, ("rejax",), DQN_SETTINGS | {"deep_sea.size": 30}
    ),
    "dqn_swingup": Case("dqn", "cartpole_swingup", DQN_WORK, 2, 10_010, ("rejax",), DQN_SETTINGS),
    "prior_dqn": Case(
        "prior_dqn",
        "deep_sea",
        "20 members of 50x50, batch 128, 1 update a step",
        1,
        2000,
        ("bsuite",),
        {"deep_sea.size": 20},
    ),
    "ppo": Case(
        "ppo",
        "gymnax/CartPole-v1",
        "two 64x64 networks, 16 actors x 32 steps, 4 epochs of 4 minibatches",
        8,
        65_536,
        ("rejax",),
    ),
}
CASES["ppo_rnd"] = replace(
    CASES["ppo"], agent="ppo+rnd", work="as `ppo`, with a 64x64 predictor of 32 features", peers=()
)

# A bonus alone: it pays a rollout of CartPole transitions, then trains on each of them once.
BONUS_ACTORS, BONUS_ROLLOUT, BONUS_BATCH, BONUS_HIDDEN, BONUS_FEATURES = 8, 128, 256, 256, 128
BONUS_WORK = "128 features, one hidden layer of 256, rollouts of 8 x 128, batch 256"
BONUSES = ("rnd", "icm", "disagreement", "e3b", "ngu_bonus")
CASES |= {name: Case(name, "CartPole", BONUS_WORK, 1, 40_960, ("rlexplore",)) for name in BONUSES}

# As many seeds as fit, up to 4,096: the others' replay of deep sea takes 72 MB a seed.
GPU_SIZES = {
    "q_learning": (4096, 20_000), "psrl": (4096, 4000), "ucbvi": (4096, 10_000),
    "dqn": (512, 3000), "dqn_swingup": (4096, 2002), "prior_dqn": (256, 800),
    "ppo": (4096, 32_768), "ppo_rnd": (4096, 32_768),
}  # fmt: skip
for name, (seeds, steps) in GPU_SIZES.items():
    peers = tuple(peer for peer in CASES[name].peers if peer == "rejax")
    CASES[f"gpu_{name}"] = replace(CASES[name], seeds=seeds, steps=steps, peers=peers, gpu=True)
    CASES[f"gpu8_{name}"] = replace(CASES[f"gpu_{name}"], seeds=8, steps=CASES[name].steps)


def timed(function: Callable[[], Any]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def serve(measure: Callable[[Case], tuple[float, float]]) -> None:
    """Time the case named on the command line. `measure` gives steps/s and reward per step."""
    print(json.dumps(measure(CASES[sys.argv[1]])))
