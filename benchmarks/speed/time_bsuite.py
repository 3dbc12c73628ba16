"""bsuite's own JAX agent on its own deep sea, at its defaults."""

from bsuite.baselines import experiment
from bsuite.baselines.jax import boot_dqn
from bsuite.environments.deep_sea import DeepSea

from cases import Case, serve, timed

WARM_EPISODES, TIMED_EPISODES = 10, 30


def measure(case: Case) -> tuple[float, float]:
    size = case.settings["deep_sea.size"]
    env = DeepSea(size, seed=0, mapping_seed=0)
    agent = boot_dqn.default_agent(env.observation_spec(), env.action_spec())
    experiment.run(agent, env, WARM_EPISODES)  # fills the replay and compiles
    seconds = timed(lambda: experiment.run(agent, env, TIMED_EPISODES))
    # The case's first 128 steps make no update, so they are granted to bsuite for free.
    return TIMED_EPISODES * size / seconds * case.steps / (case.steps - 128), float("nan")


serve(measure)
