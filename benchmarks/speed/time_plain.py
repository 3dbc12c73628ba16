"""The plain `jit(vmap(scan))` baselines."""

import functools

import plain_deep
import plain_tabular
from cases import serve
from jax_peer import best_rate

TRAINERS = {
    "q_learning": plain_tabular.q_learning,
    "psrl": plain_tabular.planner,
    "ucbvi": plain_tabular.planner,
    "dqn": plain_deep.dqn,
    "prior_dqn": plain_deep.dqn,
    "ppo": plain_deep.ppo,
    "ppo+rnd": plain_deep.ppo,
}

if __name__ == "__main__":
    serve(lambda case: best_rate(functools.partial(TRAINERS[case.agent], case), case))
