import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog

from explorax import (
    LSVIUCB,
    RLSVI,
    UCRL2,
    BoltzmannQLearning,
    OptimisticQLearning,
    SeedSampling,
)
from explorax.methods.tabular.ucrl2 import optimistic_value
from explorax.parts.planning import Counts, expect, relative_value_iteration
from explorax_envs import BipolarChain, Chain, DeepSea, ParallelChains, RiverSwim, TabularTask
from helpers import KEY, bound, frequencies, rollout, run, step


def test_boltzmann_probabilities():
    agent = bound(BoltzmannQLearning(temperature=0.5), RiverSwim())
    state = agent.init(KEY)
    state = state._replace(q=state.q.at[2, 1].set(np.log(3) / 2))
    found = frequencies(lambda key: agent.act(key, state, None, 2, 0)[1])
    np.testing.assert_allclose(found, [0.25, 0.75], atol=0.02)


def test_optimistic_q_learning_worked_example():
    agent = bound(OptimisticQLearning(bonus_scale=0.1), RiverSwim(horizon=2))
    episode = rollout([0, 1], [1, 0], [0, 0.5], [1, 0])
    once = agent.learn(KEY, agent.init(KEY), episode, 2)
    # The first step size is 1. The bonuses are 0.1 (1 + steps left), and V of the last stage is 1.
    assert (once.q[0, 0, 1], once.q[1, 1, 0]) == pytest.approx((1.3, 0.7))
    twice = agent.learn(KEY, once, episode, 4)
    assert twice.q[1, 1, 0] == pytest.approx(0.7 / 4 + 3 / 4 * (0.5 + 0.1 * (0.5**0.5 + 0.5)))


@pytest.mark.parametrize("radius", [0.0, 0.3, 1.1, 5.0])
def test_ucrl2_inner_maximum_equals_a_linear_program(radius):
    rng = np.random.default_rng(0)
    p, values, eye = rng.dirichlet(np.ones(5)), rng.normal(size=5), np.eye(5)
    # Variables: the new distribution, and a bound on each entry's change.
    program = linprog(
        np.append(-values, np.zeros(5)),
        np.block([[eye, -eye], [-eye, -eye], [np.zeros(5), np.ones(5)]]),
        [*p, *-p, radius],
        [[1] * 5 + [0] * 5],
        [1],
    )
    found = optimistic_value(jnp.array(p), jnp.array(radius), jnp.array(values), jnp.ones(5, bool))
    assert found == pytest.approx(-program.fun, abs=1e-6)
    padded = jnp.append(p, 0), jnp.array(radius), jnp.append(values, 9), jnp.arange(6) < 5
    assert optimistic_value(*padded) == pytest.approx(float(found), abs=1e-5)


def test_ucrl2_radii():
    agent = bound(UCRL2(), RiverSwim())
    counts = Counts.empty(agent.layout)
    counts = counts._replace(moves=counts.moves.at[0, 2, 1, 3].set(1000))
    rewards, _, radius, _ = agent.model(KEY, counts)
    assert rewards[0, 2, 1] == pytest.approx(np.sqrt(3.5 * np.log(24 * 1000 / 0.05) / 1000))
    assert radius[0, 2, 1] == pytest.approx(np.sqrt(84 * np.log(4 * 1000 / 0.05) / 1000))


def test_an_epoch_ends_when_a_count_doubles():
    agent = bound(UCRL2(), RiverSwim(horizon=None))
    state, learn, thresholds = agent.init(KEY), jax.jit(agent.learn), []
    for t in range(9):
        state = learn(KEY, state, rollout([0], [1], [0], [1]), t)
        thresholds.append(int(state.replan_at[0, 0, 1]))
    assert thresholds == [2, 4, 4, 8, 8, 8, 8, 16, 16]


def test_relative_value_iteration_finds_the_gain_of_a_periodic_chain():
    model = jnp.array([[[1.0], [0]]]), jnp.array([[[[0.0, 1]], [[1, 0]]]])
    q = relative_value_iteration(model, lambda m, v, _: m[0] + expect(m[1], v), jnp.zeros(2), 1e-6)
    np.testing.assert_allclose(q.ravel(), [0.5, 0], atol=1e-5)


@pytest.mark.parametrize("basis", [None, 3])
def test_least_squares_agents_against_explicit_regression(basis):
    task, rng = RiverSwim(states=3, horizon=2, basis=basis), np.random.default_rng(0)
    states, actions, following = rng.integers([[3], [2], [3]], size=(3, 12))
    rewards, values = rng.random(12), rng.random(3)
    rlsvi = bound(RLSVI(noise_variance=0.5, prior_precision=2.0), task)
    counts = Counts.empty(rlsvi.layout).add(
        rlsvi.layout, rollout(states, actions, rewards, following)
    )
    model = jax.tree.map(lambda x: x[0], rlsvi.model(KEY, counts))
    phi = np.float64(rlsvi.spec.prior.features[0]) if basis else np.eye(6).reshape(3, 2, 6)
    x, all_pairs = phi[states, actions], phi.reshape(6, -1)
    covariance = np.linalg.inv(x.T @ x / 0.5 + 2 * np.eye(x.shape[1]))
    mean = all_pairs @ covariance @ x.T @ (rewards + values[following]) / 0.5
    spread = all_pairs @ covariance @ all_pairs.T

    draw = jax.jit(
        jax.vmap(lambda key: rlsvi.backup(rlsvi.draw_noise(key), model, values, 0).ravel())
    )
    draws = draw(jax.random.split(KEY, 40_000))
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(draws.T), spread, atol=0.015)

    widths = np.diag(spread) / 0.5  # the same regression, with a ridge of 1
    found = bound(LSVIUCB(ridge=1.0, bonus_scale=0.3), task).backup(KEY, model, values, 0)
    np.testing.assert_allclose(found.ravel(), mean + 0.3 * (widths**0.5 + 2 * widths), rtol=1e-4)


def test_the_basis_spans_the_optimal_values():
    task = RiverSwim(basis=4)
    q = task.solution.values[..., None] - task.solution.gaps
    for features, stage_q in zip(task.default_params.basis.features, q, strict=True):
        assert np.linalg.lstsq(np.float64(features).reshape(12, 4), stage_q.ravel())[1] < 1e-8


def test_per_stage_counts():
    layout = bound(RLSVI(per_stage=True), RiverSwim(horizon=3)).layout
    counts = Counts.empty(layout).add(layout, rollout([0, 0, 1], [1, 1, 1], 0, [0, 1, 2]))
    assert np.argwhere(counts.visits).tolist() == [[0, 0, 1], [1, 0, 1], [2, 1, 1]]


def test_a_seed_is_a_fixed_quantile_of_a_moving_posterior():
    agent = bound(SeedSampling(), ParallelChains(chains=2, length=1))
    before = agent.init(KEY)
    arrival = step(jnp.array([0, 0, 1]), 1, 10.0, jnp.array([1, 0, 1]))
    after = agent.update(KEY, before, arrival)
    keys = jax.random.split(KEY)
    first, second = agent.model(keys[0], before, 3), agent.model(keys[1], after, 3)
    z, variance = first[1] / 102**0.5, 1 / (1 / 102 + 1)
    np.testing.assert_allclose(second, [first[0], 10 * variance + z * variance**0.5], rtol=1e-4)
    assert (agent.model(keys[0], before, 4) != first).all()
    optimist = agent.replace(rule="ucrl").model(KEY, after, 0)
    np.testing.assert_allclose(optimist, [2 * 101**0.5, 10 * variance + 2 * variance**0.5], 1e-4)


@pytest.mark.slow
def test_teams():
    rules = [SeedSampling(rule=rule) for rule in ("seed", "resample", "ucrl")]

    def per_member(task):
        regrets = run(rules, task, seeds=128, episodes=1).seeds.regret.to_numpy()
        return regrets.reshape(3, -1).mean(axis=1) / task.members

    alone, together = per_member(BipolarChain(1, 40)), per_member(BipolarChain(50, 40))
    assert together[0] < alone[0] / 2
    assert together[2] < alone[2] / 2
    assert together[1] > 0.8 * alone[1]
    seed, _, ucrl = per_member(ParallelChains(3000))
    assert seed < 0.85 * ucrl


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "horizon", "steps"),
    [
        ("ucrl2", 20, 600_000),
        ("ucrl2", None, 600_000),
        ("psrl", None, 20_000),
        ("optimistic_q_learning", 20, 200_000),
        ("rlsvi", 20, 20_000),
        ("lsvi_ucb", 20, 20_000),
    ],
)
def test_regret_is_sublinear_on_riverswim(agent, horizon, steps):
    regret = run(agent, RiverSwim(horizon=horizon), seeds=16, steps=steps).curves
    regret = regret.groupby("steps").regret.mean().to_numpy()
    assert regret[-1] - regret[-6] < regret[4] / 4


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["q_learning", "boltzmann_q_learning"])
def test_dithering_learns_an_easy_task_and_not_deep_sea(agent):
    easy = run(agent, Chain(4), seeds=64, episodes=500).seeds
    assert easy.solved_episode.count() > 32
    assert run(agent, DeepSea(16), seeds=64, episodes=500).seeds.sustained_episode.count() == 0


@pytest.mark.slow
def test_rlsvi_generalises_across_a_long_chain_with_ten_features():
    """Osband, Van Roy and Wen's chain: 50 states and steps, where right slips with chance 1/50."""
    moves, rewards = np.zeros((50, 2, 50)), np.zeros((50, 2))
    for state, action in itertools.product(range(49), range(2)):
        moves[state, action, max(state - 1, 0)] = 1 / 50 if action else 1
        moves[state, 1, state + 1] = 49 / 50
    moves[49, :, 49], rewards[49] = 1, 1
    task = TabularTask(moves, rewards, horizon=50, basis=10)
    curves = run("rlsvi,q_learning", task, seeds=4, episodes=2000).curves
    last = curves.groupby(["agent", "steps"]).regret.mean().groupby("agent").diff(5)
    rates = last.groupby("agent").last() / 200 / task.optimal_value
    assert rates["rlsvi"] < 0.2
    assert rates["q_learning"] > 0.9
