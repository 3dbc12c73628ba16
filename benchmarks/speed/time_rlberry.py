"""rlberry's agents on RiverSwim. They run one seed at a time. PyPI has no rlberry PSRL."""

import numpy as np
from gymnasium.wrappers import TimeLimit
from rlberry.envs import FiniteMDP
from rlberry_scool.agents import QLAgent, UCBVIAgent

from cases import Case, serve, timed

HORIZON = 20


def riverswim() -> FiniteMDP:
    rewards, moves = np.zeros((6, 2)), np.zeros((6, 2, 6))
    rewards[0, 0], rewards[5, 1] = 0.005, 1
    moves[np.arange(6), 0, np.maximum(np.arange(6) - 1, 0)] = 1
    for state in range(1, 5):
        moves[state, 1, state - 1 : state + 2] = 0.05, 0.6, 0.35
    moves[0, 1, :2] = moves[5, 1, 4:] = 0.4, 0.6
    return FiniteMDP(rewards, moves, initial_state_distribution=0)


def measure(case: Case) -> tuple[float, float]:
    if case.agent == "ucbvi":
        agent, budget = UCBVIAgent(riverswim(), horizon=HORIZON), case.steps // HORIZON
    else:
        env: TimeLimit[int, int] = TimeLimit(riverswim(), HORIZON)
        agent = QLAgent(env, gamma=0.95, exploration_type="epsilon", exploration_rate=0.1)
        budget = case.steps
    agent.set_writer(None)
    agent.fit(2)  # compiles its planner
    return case.steps / timed(lambda: agent.fit(budget)), float("nan")


serve(measure)
