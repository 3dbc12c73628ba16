import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explorax import PSRL, UCBVI, QLearning
from explorax.parts.planning import Counts
from explorax_envs import DeepSea, RiverSwim, TabularTask
from helpers import KEY, bound, rollout, run, step


def counted(agent, moves, rewards):
    """Counts for a three-state river from {(state, action): counts of next states}."""
    counts = Counts.empty(agent.layout)
    for pair, row in moves.items():
        counts = Counts(
            counts.moves.at[0, *pair].set(jnp.array(row)),
            counts.mean_reward.at[0, *pair].set(rewards.get(pair, 0)),
        )
    return counts


@pytest.mark.parametrize(
    ("flags", "expected"), [({}, 2.9), ({"truncated": True}, 2.9), ({"terminated": True}, 2.0)]
)
def test_q_learning_update(flags, expected):
    agent = bound(QLearning(step_size=0.5, discount=0.9, initial_value=1.0), RiverSwim())
    state = agent.init(KEY)
    state = state._replace(q=state.q.at[3, 0].set(2))
    assert agent.update(KEY, state, step(2, 1, 3, 3, **flags)).q[2, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("schedule", "visits", "t", "expected"),
    [
        ("power", 0, 0, 0.8),
        ("power", 1000, 0, 0.8),
        ("power", 1008, 0, 0.2),
        ("switch", 16, 5999, 1),
        ("switch", 16, 6000, 0.2),
    ],
)
def test_epsilon_schedules(schedule, visits, t, expected):
    agent = bound(QLearning(epsilon=0.8, schedule=schedule), RiverSwim())
    state = agent.init(KEY)
    state = state._replace(visits=state.visits.at[2].set(visits))
    assert agent.rate(state, 2, t) == pytest.approx(expected)
    assert agent.update(KEY, state, step(2, 1, 3, 3)).visits[2] == visits + 1


def test_counts_keep_running_means():
    layout = bound(PSRL(), RiverSwim()).layout
    counts = Counts.empty(layout).add(layout, rollout([0, 0, 1], [1, 1, 0], [1, 0, 5], [0, 1, 0]))
    counts = counts.add(layout, rollout([0], [1], [2], [1]))
    assert counts.moves[0, 0, 1].tolist() == [1, 2, 0, 0, 0, 0]
    assert counts.mean_reward[0, 0, 1] == 1
    assert counts.visits.sum() == 4


def test_deep_sea_needs_no_states_by_states_table():
    agent = bound(PSRL(), DeepSea(50))
    assert jax.eval_shape(agent.init, KEY).counts.moves.shape == (50, 50, 2, 50)


def test_ucbvi_worked_example():
    task = RiverSwim(states=3, horizon=2)
    moves = {(s, a): [100, 0, 0] for s in range(3) for a in range(2)} | {(0, 1): [50, 0, 50]}
    agent = bound(UCBVI(), task)
    counts = counted(agent, moves, {(2, 1): 0.95, (0, 0): 0.2})
    q = agent.plan(KEY, counts)
    # Last stage: bonus 1/10 + 1/100. V is capped at 1, and Q is not.
    np.testing.assert_allclose(q[1], [[0.31, 0.11], [0.11, 0.11], [0.11, 1.06]], rtol=1e-6)
    assert q[0, 0, 1] == pytest.approx(0.12 + (0.31 + 1) / 2)
    q = bound(UCBVI(bound="bernstein"), task).plan(KEY, counts)
    bank, source = 0.2 + 0.04 + 0.01, 0.95 + 0.0475**0.5 / 10 + 0.01
    assert q[0, 0, 1] == pytest.approx((source - bank) / 20 + 0.02 + (bank + source) / 2)


@pytest.mark.parametrize(
    ("prior", "mean", "variance"), [("beta", 4 / 6, 8 / 252), ("gaussian", 3 / 5, 1 / 5)]
)
def test_psrl_draws_from_the_posterior(prior, mean, variance):
    agent = bound(PSRL(reward_prior=prior), RiverSwim(states=3))
    counts = counted(agent, {(1, 1): [1, 0, 3]}, {(1, 1): 0.75})
    draw = jax.jit(jax.vmap(lambda key: agent.model(key, counts)))
    rewards, moves = (x[:, 0, 1, 1] for x in draw(jax.random.split(KEY, 20_000)))
    np.testing.assert_allclose(moves.mean(axis=0), np.array([4, 1, 10]) / 15, atol=0.006)
    assert rewards.mean() == pytest.approx(mean, abs=0.01)
    assert rewards.var() == pytest.approx(variance, rel=0.05)


def test_riverswim_regret_matches_the_reference_values():
    """rlberry's PSRL has 49.1 with a standard error of 2.0; an independent UCBVI has 83."""
    results = run("psrl,ucbvi,q_learning", "riverswim", seeds=256, episodes=1000)
    means = results.seeds.groupby("agent")[["regret", "total_reward", "eval_return"]].mean()
    assert means.regret["psrl"] == pytest.approx(49.1, abs=4)
    assert means.regret["ucbvi"] == pytest.approx(83, abs=2)
    assert means.regret["q_learning"] > 3000
    np.testing.assert_allclose(means.regret + means.total_reward, 3397.264, rtol=0.01)
    assert means.eval_return["psrl"] == pytest.approx(3.397, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["q_learning", "ucbvi"])
def test_relabelling_the_actions_leaves_regret_the_same_in_distribution(agent):
    moves, pays = np.eye(3)[np.array([[0, 1], [0, 2], [0, 2]])], np.array([[0, 0], [0, 0], [0, 1]])
    usual, swapped = (
        run(agent, TabularTask(moves[:, order], pays[:, order], horizon=3), seeds=512, episodes=5)
        for order in ([0, 1], [1, 0])
    )
    difference = usual.seeds.regret - swapped.seeds.regret
    assert usual.seeds.regret.std() > 0
    assert abs(difference.mean()) <= 4 * difference.sem()
