import jax
import numpy as np
import pytest

from explorax_envs import (
    BipolarChain,
    ParallelChains,
    RevealingAction,
    RiverSwim,
    SparseBandit,
    TabularTask,
)
from helpers import KEY, run

STAY_OR_SWAP = np.array([[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]])
PAYS = np.array([[0.0, -1], [5, 0]])


def test_revealing_action_rewards():
    assert RevealingAction(3).hypotheses[1].tolist() == [0.25, 0, 1, 0]
    assert RevealingAction(cost=0.25).hypotheses.mean(axis=0).argmin() == 0


@pytest.mark.parametrize("dimension", [2, 5, 16])
def test_sparse_bandit_actions_are_the_dyadic_intervals(dimension):
    actions = SparseBandit(dimension).hypotheses.T
    assert len(np.unique(actions, axis=0)) == len(actions) == 2 * dimension - 1
    np.testing.assert_allclose(actions.sum(axis=1), 1)


def test_each_team_member_gets_its_moves_in_order_at_random_times():
    task = BipolarChain(members=3, length=6)
    member, move = np.divmod(task.draw(KEY).instance[1], 9)
    assert [move[member == m].tolist() for m in range(3)] == [list(range(9))] * 3
    assert (member != np.divmod(task.draw(jax.random.key(1)).instance[1], 9)[0]).any()


def test_team_regret_is_the_shortfall_in_reward():
    seeds = run("random", BipolarChain(members=4, length=7), seeds=20, episodes=2).seeds
    assert (seeds.total_reward + seeds.regret == 2 * 4 * (7 - 2)).all()
    seeds = run("random", ParallelChains(members=5, chains=2), seeds=2000, episodes=1).seeds
    best_of_two = np.sqrt((101 + 102) / (2 * np.pi))
    assert seeds.regret.mean() / 5 == pytest.approx(best_of_two, rel=0.08)


def test_a_users_arrays_give_exact_values_and_regret():
    assert TabularTask(STAY_OR_SWAP, PAYS).optimal_value == pytest.approx(5)
    assert TabularTask(STAY_OR_SWAP, PAYS, horizon=3, start=[0.5, 0.5]).optimal_value == 12
    task = TabularTask(STAY_OR_SWAP.tolist(), PAYS, horizon=3, label="mine")
    seeds = run("psrl,random", task, seeds=4, episodes=100).seeds
    assert (seeds.total_reward + seeds.regret == 900).all()
    assert (seeds.task == "mine").all()
    assert seeds.eval_return[seeds.agent == "psrl"].tolist() == [9] * 4


def test_riverswim_from_dense_arrays():
    mdp, moves = RiverSwim().mdp, np.zeros((6, 2, 6))
    np.add.at(moves, (*np.indices((6, 2, 3))[:2], mdp.successors), mdp.probabilities)
    task = TabularTask(moves, mdp.rewards[..., 0], horizon=20)
    assert task.optimal_value == pytest.approx(3.397264)
    assert task.mdp.successors.shape == (6, 2, 3)
    assert task.fingerprint != TabularTask(moves, 2 * mdp.rewards[..., 0], horizon=20).fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"P": STAY_OR_SWAP[0]}, r"P must be \[state, action, next state\]"),
        ({"P": STAY_OR_SWAP * [1, 0.5]}, r"P\[0, 1\] must be non-negative and sum to 1"),
        ({"R": PAYS[0]}, "R must have shape"),
        ({"R": PAYS * np.nan}, "not a finite number"),
        ({"start": 2}, "start must be a state under 2"),
        ({"horizon": 0}, "horizon=0"),
        ({"P": np.eye(2)[:, None], "R": [[0], [1]]}, "give the task a horizon"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        TabularTask(**{"P": STAY_OR_SWAP, "R": PAYS} | changes)
