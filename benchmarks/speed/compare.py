"""Time explorax beside its peers: the same work, one after another, each alone on one core.

The cases whose names begin with `gpu` have one GPU instead, and run only if named.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

from cases import BONUSES, CASES


def measure(python: str, contender: str, case: str) -> list[float]:
    script = Path(__file__).with_name(f"time_{contender}.py")
    environment = os.environ | {"JAX_PLATFORMS": "cuda,cpu" if CASES[case].gpu else "cpu"}
    done = subprocess.run([python, script, case], capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{contender} failed on {case}:\n{done.stderr}")
    return list(json.loads(done.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [name for name, case in CASES.items() if not case.gpu]
    parser.add_argument("cases", nargs="*", default=usual, help=", ".join(CASES))
    for peer in ("rlberry", "rlexplore"):
        parser.add_argument(f"--{peer}", default=sys.executable, help=f"the Python that has {peer}")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(CASES)}")
    cores = os.sched_getaffinity(0)
    for name in arguments.cases:
        case = CASES[name]
        os.sched_setaffinity(0, cores if case.gpu else {min(cores)})  # each contender inherits it
        print(f"{name}: {case.task}, {case.work}; {case.seeds} seeds x {case.steps:,} steps")
        for contender in ("explorax", *["plain"] * (name not in BONUSES), *case.peers):
            script = "bonus" if contender == "explorax" and name in BONUSES else contender
            rate, reward = measure(vars(arguments).get(contender, sys.executable), script, name)
            if contender == "explorax":
                ours = rate
            # The reward shows that the plain version is the same method.
            check = "" if math.isnan(reward) else f"  reward per step {reward:.4g}"
            print(f"  {contender:9}{rate:14,.0f} steps/s {ours / rate:8.2f}x{check}", flush=True)


if __name__ == "__main__":
    main()
