import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explorax import (
    IDS,
    UCB,
    EnsembleSampling,
    Greedy,
    IncrementalEnsembleSampling,
    LinUCB,
    PerturbedThompson,
    SlidingWindowUCB,
    Thompson,
)
from explorax.parts.beliefs import initial_belief
from explorax.parts.information import direct, variance_gains
from explorax_envs import BernoulliBandit, LinearBandit, RevealingAction, SparseBandit
from helpers import KEY, bound, frequencies, rollout, run

CORRELATED = LinearBandit(arms=4, dimension=3, prior_variance=2, correlation=0.8, noise=0.5)
ARMS, REWARDS = [0, 1, 1, 3, 1], [1.0, -0.5, 0.2, 2.0, 0.1]


def fed(agent, task, arms, rewards, key=KEY):
    agent = bound(agent, task)
    init_key, learn_key = jax.random.split(key)
    return agent, agent.learn(learn_key, agent.init(init_key), rollout(0, arms, rewards, 0), 0)


def posterior():
    """By the textbook formula, in float64."""
    x = np.float64(CORRELATED.default_params.instance[0])[ARMS]
    covariance = np.linalg.inv(np.linalg.inv(CORRELATED.covariance) + x.T @ x / 0.25)
    return covariance @ x.T @ REWARDS / 0.25, covariance


def mean_regret(agents, task, **options):
    return run(agents, task, **options).seeds.groupby("agent").regret.agg(["mean", "sem"])


@pytest.mark.parametrize(
    ("agent", "theta"),
    [
        (Thompson(), lambda agent, state, key: state.draw_theta(key)),
        (PerturbedThompson(), lambda agent, state, key: agent.draw_theta(key, state)),
        (EnsembleSampling(members=2), lambda agent, state, key: state.thetas[1]),
        (
            IncrementalEnsembleSampling(members=2, gradient_steps=300),
            lambda agent, state, key: state.thetas[1],
        ),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_draws_have_the_posteriors_mean_and_covariance(agent, theta):
    def draw(key):
        data_key, draw_key = jax.random.split(key)
        return theta(*fed(agent, CORRELATED, ARMS, REWARDS, data_key), draw_key)

    draws = np.float64(jax.jit(jax.vmap(draw))(jax.random.split(KEY, 20_000)))
    mean, covariance = posterior()
    standard = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(standard.mean(axis=1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(standard), np.eye(3), atol=0.04)


def test_incremental_step_is_a_scaled_gradient_step():
    agent = bound(IncrementalEnsembleSampling(gradient_steps=1, step_size=0.5), CORRELATED)
    before = agent.init(KEY)
    after = agent.learn(KEY, before, rollout(0, [2], [1.0], 0), 0)
    gradient = before.thetas @ after.precision - after.pulls
    expected = before.thetas - 0.5 * gradient / np.linalg.norm(after.precision)
    np.testing.assert_allclose(after.thetas, expected, atol=1e-5)


def test_lin_ucb_scores():
    agent, state = fed(LinUCB(bonus_scale=2.0), CORRELATED, ARMS, REWARDS)
    (mean, covariance), x = posterior(), np.float64(agent.prior.features)
    expected = x @ mean + 2 * np.sqrt(np.diag(x @ covariance @ x.T))
    np.testing.assert_allclose(agent.scores(KEY, state), expected, rtol=1e-4)


def test_ucb_scores():
    agent, state = fed(UCB(), BernoulliBandit(3), [0, 0, 0, 1], [1, 0, 1, 0])
    expected = [2 / 3 + np.sqrt(2 * np.log(4) / 3), np.sqrt(2 * np.log(4)), np.inf]
    np.testing.assert_allclose(agent.scores(KEY, state), expected, rtol=1e-6)
    agent, state = fed(UCB(), RevealingAction(3), [1], [0])
    assert agent.scores(KEY, state).tolist() == [0.25, 0, 1, 1]


def test_sliding_window_forgets():
    agent = SlidingWindowUCB(window=3, bonus_scale=1.0)
    agent, state = fed(agent, BernoulliBandit(3), [2, 0, 0, 1, 0], [1, 1, 0, 1, 1])
    expected = [0.5 + np.sqrt(np.log(3) / 2), 1 + np.sqrt(np.log(3)), np.inf]
    np.testing.assert_allclose(agent.scores(KEY, state), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("agent", "expected"), [(Greedy(epsilon=0.2), [0.9, 0.1]), (Thompson(), [5 / 6, 1 / 6])]
)
def test_choices_after_one_success_and_one_failure(agent, expected):
    agent, state = fed(agent, BernoulliBandit(2), [0, 1], [1, 0])
    found = frequencies(lambda key: agent.act(key, state, None, 0, 0)[1])
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_information_of_the_revealing_action():
    agent = bound(IDS(), RevealingAction())
    regrets, gains = agent.regrets_and_gains(KEY, initial_belief(agent.prior))
    np.testing.assert_allclose(regrets, [0.795833] + [5 / 6] * 6, rtol=1e-5)
    one_arm = np.log(6) / 6 + 5 / 6 * np.log(6 / 5)
    np.testing.assert_allclose(gains, [np.log(6)] + [one_arm] * 6, rtol=1e-5)


def test_variance_gains_condition_on_the_best_action_not_the_hypothesis():
    values = jnp.array([[3.0, 0], [1, 0], [0, 4]])
    np.testing.assert_allclose(variance_gains(values, jnp.array([0.25, 0.25, 0.5])), [1, 4])


def test_ids_mixes_two_actions():
    """(1 + 2q)^2 / (0.1 + 2.9q) is least at q = 1/2 - 2/29."""
    regrets, gains = jnp.array([1.0, 3, 5]), jnp.array([0.1, 3, 1])
    found = frequencies(lambda key: direct(key, regrets, gains), options=3)
    np.testing.assert_allclose(found, [0.5 + 2 / 29, 0.5 - 2 / 29, 0], atol=0.025)
    assert direct(KEY, jnp.array([1.0, 0]), jnp.zeros(2)) == 1


@pytest.mark.parametrize(
    ("task", "thompson", "ids"),
    [(RevealingAction(), 2.5, 0.795833), (SparseBandit(16), 7.5, 3.0625)],
)
def test_exact_regrets(task, thompson, ids):
    found = mean_regret("thompson,ids", task, seeds=8192, steps=20)
    for name, exact in (("thompson", thompson), ("ids", ids)):
        assert found["mean"][name] == pytest.approx(exact, abs=3.5 * found["sem"][name])


@pytest.mark.slow
def test_only_ids_takes_a_revealing_action_that_looks_worst():
    found = mean_regret(
        [IDS(), Greedy(epsilon=0.0), UCB()], RevealingAction(cost=0.25), seeds=4096, steps=10
    )["mean"]
    assert found["ids"] == pytest.approx(0.795833 + 0.25, abs=0.01)
    assert found[["greedy", "ucb"]].tolist() == pytest.approx([2.5, 2.5], abs=0.1)


@pytest.mark.slow
def test_bernoulli_regrets():
    """An independent simulation gives Thompson sampling 28.4. All must be far from linear."""
    found = mean_regret("thompson,ucb,greedy,random", "bernoulli_bandit", seeds=2048, steps=1000)
    assert found["mean"]["thompson"] == pytest.approx(28.4, abs=1.5)
    assert found["mean"][["ucb", "greedy"]].max() < 0.4 * found["mean"]["random"]


@pytest.mark.slow
def test_linear_regrets():
    """An independent simulation gives Thompson sampling 38.0 and variance IDS 26.8 +- 1.0."""
    agents = "thompson,perturbed_thompson,ids,lin_ucb,ucb"
    found = mean_regret(agents, "linear_bandit", seeds=1024, steps=250)["mean"]
    assert found[["thompson", "perturbed_thompson"]].tolist() == pytest.approx([38, 38], abs=2)
    assert found["ids"] == pytest.approx(26.8, abs=3)
    assert found["lin_ucb"] < found["ucb"] / 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", [EnsembleSampling, IncrementalEnsembleSampling])
def test_ensembles_near_thompson_sampling_which_is_under_its_bound(kind):
    task = LinearBandit(prior_variance=1)
    seeds = run([Thompson(), kind(members=1), kind()], task, seeds=1024, steps=2000).seeds
    thompson, one, default = seeds.regret.to_numpy().reshape(3, -1).mean(axis=1)
    assert thompson < task.regret_bound(2000)
    assert one > 3 * thompson
    assert default == pytest.approx(thompson, rel=0.2)


@pytest.mark.slow
def test_a_sliding_window_follows_arms_that_change():
    task = BernoulliBandit(arms=3, switch_period=4000)
    found = mean_regret("sliding_window_ucb,thompson", task, seeds=256, steps=24_000)["mean"]
    assert found["sliding_window_ucb"] < found["thompson"] / 2
