"""An explorax bonus without a learner, called from Python once a rollout as RLeXplore is."""

from typing import Any

import gymnax
import jax
import jax.numpy as jnp

import cases
from explorax import registry
from explorax.backend.compiler import CPU_OPTIONS
from explorax.backend.rng import make_key
from explorax.core.agent import Transition
from explorax.engine.loop import bind
from explorax.experiment.grid import expand
from explorax.parts.intrinsic import Intrinsic
from explorax_envs import GymnaxTask

SHAPE = (cases.BONUS_ROLLOUT, cases.BONUS_ACTORS)
SIZE = SHAPE[0] * SHAPE[1]
# RLeXplore's predictor is no deeper than its target, and its ensemble has four members.
OWN = {"rnd.extra_layers": [0], "disagreement.members": [4], "ngu_bonus.memory": [SHAPE[0]]}


def measure(case: cases.Case) -> tuple[float, float]:
    task = GymnaxTask(*gymnax.make("CartPole-v1"))
    settings: dict[str, Any] = OWN | {"ppo.actors": [SHAPE[1]]}
    settings[f"{case.agent}.hidden"] = [(cases.BONUS_HIDDEN,)]
    settings[f"{case.agent}.features"] = [cases.BONUS_FEATURES]
    (agent,) = expand(settings, registry.make_agent(f"ppo+{case.agent}"))
    bonus: Any = bind(agent, task, task.default_params, case.steps).parts["bonus"]
    key = make_key(0)
    obs = jax.random.normal(key, (SHAPE[0] + 1, SHAPE[1], 4))
    ended, actions = jax.random.bernoulli(key, 0.04, SHAPE), jax.random.randint(key, SHAPE, 0, 2)
    rollout = Transition(obs[:-1], actions, jnp.ones(SHAPE), obs[1:], ended, ended & False)

    def once(intrinsic: Intrinsic, rollout: Transition, key: jax.Array) -> Intrinsic:
        def train(intrinsic: Intrinsic, rows: jax.Array) -> tuple[Intrinsic, None]:
            batch = jax.tree.map(lambda x: x[rows], rollout.flatten())
            return intrinsic.train(key, bonus, batch), None

        order = jax.random.permutation(key, SIZE).reshape(-1, cases.BONUS_BATCH)
        return jax.lax.scan(train, intrinsic.absorb(key, bonus, rollout)[0], order)[0]

    start = Intrinsic.init(key, bonus, SHAPE[0])
    compiled = jax.jit(once, compiler_options=CPU_OPTIONS)

    def run(rollouts: int) -> None:
        intrinsic = start
        for _ in range(rollouts):
            intrinsic = jax.block_until_ready(compiled(intrinsic, rollout, key))

    run(3)
    return case.steps / cases.timed(lambda: run(case.steps // SIZE)), float("nan")


cases.serve(measure)
