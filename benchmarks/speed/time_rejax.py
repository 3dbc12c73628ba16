"""rejax, with its evaluation turned off."""

from typing import Any

import jax
import jax.numpy as jnp
import rejax

from cases import Case, serve
from jax_peer import Dense, best_rate


def measure(case: Case) -> tuple[float, float]:
    shared = {
        "env": Dense(case),
        "total_timesteps": case.steps,
        "eval_freq": case.steps,
        "skip_initial_evaluation": True,
        "learning_rate": 1e-3,
    }
    if case.agent == "dqn":
        algorithm = rejax.DQN.create(
            **shared,
            agent_kwargs={"activation": "relu"},
            buffer_size=10_000,
            fill_buffer=128,
            batch_size=128,
            target_update_freq=4,
            polyak=0.0,
            ddqn=False,
            eps_start=0.05,
        )
    else:
        algorithm = rejax.PPO.create(
            **shared,
            agent_kwargs={"activation": "tanh"},
            num_envs=16,
            num_steps=32,
            num_epochs=4,
            num_minibatches=4,
            max_grad_norm=0.5,
        )
    algorithm = algorithm.replace(eval_callback=lambda *_: ())

    def train(key: jax.Array) -> jax.Array:
        """rejax keeps no total reward. NaN stands in, tied to the weights so that they count."""
        state: Any = algorithm.train(key)[0]
        trained = state.q_ts if case.agent == "dqn" else (state.actor_ts, state.critic_ts)
        return jnp.nan + jnp.asarray(sum(x.sum() for x in jax.tree.leaves(trained)))

    return best_rate(train, case)


serve(measure)
