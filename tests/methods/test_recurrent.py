"""R2D2, NGU and Agent57. rlax is the oracle for the formulas."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from explorax import NGU, R2D2, Agent57, NGUBonus
from explorax.core.agent import Transition
from explorax.learners.recurrent import Acted, Inputs
from explorax.parts import returns
from explorax.parts.neighbours import Memory
from explorax.parts.policies import dithered, taken
from explorax_envs import Finite, KeyDoor, Spec
from helpers import KEY, Corridor, run, trained

SPEC = Spec(3, finite=Finite(4), horizon=50, steps=100)
PAIR = rlax.TxPair(
    lambda x: rlax.signed_hyperbolic(x, 1e-3), lambda x: rlax.signed_parabolic(x, 1e-3)
)


def sequence(length=9, terminated=(), truncated=(), policy=0):
    rng = np.random.default_rng(0)
    flags = [np.isin(np.arange(length), steps) for steps in (terminated, truncated)]
    inputs = Inputs(None, None, None, None, np.full(length, policy))
    extras = Acted(inputs, rng.uniform(0.05, 1, length), None, None)
    steps = Transition(
        None, rng.integers(3, size=length), rng.normal(0, 5, length), None, *flags, extras
    )
    return jax.tree.map(jnp.asarray, (steps, *rng.normal(0, 3, (2, 1, length, 3))))


def test_rescaling_agrees_with_rlax_and_is_exact_near_zero():
    x = jnp.array([-3e4, -70, -1.5, 0, 0.3, 12, 1e5])
    np.testing.assert_allclose(returns.rescaled(x), PAIR.apply(x), rtol=1e-5)
    np.testing.assert_allclose(returns.unscaled(x / 100), PAIR.apply_inv(x / 100), 2e-3, 2e-4)
    tiny = jnp.array([1e-3, -1e-7, 1e4])
    np.testing.assert_allclose(returns.unscaled(returns.rescaled(tiny)), tiny, rtol=1e-5)


def test_transformed_retrace_agrees_with_rlax():
    agent, (steps, online, target) = (
        R2D2(returns="retrace", target_epsilon=0.3).bind(SPEC),
        sequence(terminated=[4]),
    )
    ours = agent.targets(steps, steps.reward[None], online, target)[0]
    errors = rlax.transformed_retrace(
        online[0, :-1], target[0, 1:], steps.action[:-1], steps.action[1:], steps.reward[:-1],
        (agent.discount * ~steps.terminated)[:-1], dithered(online[0], 0.3)[1:],
        steps.extras.probability[1:], agent.trace_decay, tx_pair=PAIR,
    )  # fmt: skip
    np.testing.assert_allclose(ours - taken(online[0], steps.action)[:-1], errors, atol=1e-3)


def test_double_n_step_targets_agree_with_rlax():
    agent, (steps, online, target) = R2D2(lookahead=3).bind(SPEC), sequence(terminated=[4])
    values, discounts = taken(target[0], online[0].argmax(-1)), agent.discount * ~steps.terminated
    expected = rlax.transformed_n_step_returns(
        PAIR, steps.reward[:-1], discounts[:-1], values[1:], 3
    )
    np.testing.assert_allclose(
        agent.targets(steps, steps.reward[None], online, target)[0], expected, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["n_step", "retrace"])
def test_a_time_limit_ends_the_return_but_not_the_value(kind):
    """The steps before it get the targets that a sequence ending there would give."""
    agent, (steps, online, target) = R2D2(returns=kind).bind(SPEC), sequence(truncated=[4])
    short = jax.tree.map(lambda x: x[:5], steps)._replace(truncated=jnp.zeros(5, bool))
    expected = agent.targets(short, short.reward[None], online[:, :5], target[:, :5])
    found = agent.targets(steps, steps.reward[None], online, target)
    np.testing.assert_allclose(found[:, :4], expected, atol=1e-5)


def test_the_episodic_reward_agrees_with_rlax():
    stored, query = jax.random.normal(KEY, (40, 3)), jnp.array([0.1, 0.2, 0.3])
    stored = stored.at[:3].set(query + 1e-3)
    distances = Memory.empty(64, 3).add(stored).nearest(query, 10)
    state = rlax._src.exploration.IntrinsicRewardState(memory=stored, distance_sum=0.0)
    expected, _ = rlax.episodic_memory_intrinsic_rewards(
        query[None], 10, 1.0, state, constant=0.001, epsilon=1e-4, cluster_distance=0.008,
        max_similarity=8.0, max_memory_size=40,
    )  # fmt: skip
    assert NGUBonus().episodic(distances, distances.mean()) == pytest.approx(
        expected.item(), rel=1e-3
    )


def test_the_papers_schedules():
    ngu, agent57, policies = NGU().preset("paper"), Agent57().preset("paper"), jnp.arange(32)
    betas = ngu.novelty.scale * ngu.shares(policies)
    np.testing.assert_allclose(betas[np.array([0, 15, 31])], [0, 0.15, 0.3])
    np.testing.assert_allclose(ngu.discounts(policies)[np.array([0, 31])], [0.997, 0.99])
    discounts = agent57.discounts(policies)
    np.testing.assert_allclose(
        discounts[np.array([0, 3, 7, 31])], [0.9999, 0.99845, 0.997, 0.99], 1e-6
    )
    assert (np.diff(discounts) <= 1e-7).all()
    assert (agent57.sequence, agent57.stride, agent57.actors) == (160, 80, 256)
    epsilons = [R2D2(actors=8).bind(SPEC).init_carry(KEY, None, i).epsilon for i in (0, 1, 7)]
    assert epsilons == pytest.approx([0.4, 0.4**2, 0.4**8])


def test_both_networks_follow_the_one_policy_that_is_greedy_in_the_sum():
    agent = Agent57(
        policies=2, rescale=False, target_epsilon=0, returns="n_step", lookahead=1
    ).bind(SPEC)
    steps = sequence(2, policy=1)[0]
    q = jnp.array([[5.0, 0, 4], [0, 5, 4]])[:, None].repeat(2, axis=1)
    targets = agent.targets(steps, jnp.zeros((2, 2)), q, q)
    np.testing.assert_allclose(targets, 4 * agent.discounts(jnp.ones((2, 1))), rtol=1e-6)


def test_a_replayed_sequence_gives_the_outputs_that_acting_gave():
    """Before any learning, and with episodes that end within sequences."""
    agent = NGU(actors=3, epsilon=0.5, epsilon_spread=0, warmup=10**6)
    agent, _, lane = trained(agent, KeyDoor(rooms=1, horizon=11), 96)

    @jax.jit
    def replay(state):
        drawn = agent.sequences.sample(KEY, state.replay, 64)
        steps = jax.tree.map(lambda x: x[: agent.stride], drawn.steps)
        unrolled = agent.unroll(state.online.params, drawn.memories, steps.obs, steps.extras.inputs)
        return steps, *unrolled, state.replay.memories[drawn.slots + agent.actors]

    steps, memory, q, next_stored = replay(lane.state)
    assert 0 < steps.ended.any(axis=0).mean() < 1
    np.testing.assert_allclose(memory, next_stored, atol=1e-5)
    np.testing.assert_allclose(taken(dithered(q[0], 0.5), steps.action), steps.extras.probability)
    np.testing.assert_array_equal(steps.extras.inputs.first[1:], steps.ended[:-1])


@pytest.mark.slow
def test_training_sees_the_values_that_acting_saw_after_the_burn_in():
    agent = NGU(actors=3, epsilon=0.5, epsilon_spread=0, warmup=10**6)
    agent, _, lane = trained(agent, KeyDoor(rooms=1, horizon=11), 96)

    @jax.jit
    def replay(state):
        params, drawn = state.online.params, agent.sequences.sample(KEY, state.replay, 64)
        whole = agent.unroll(params, drawn.memories, drawn.steps.obs, drawn.steps.extras.inputs)[1]
        later = jax.tree.map(lambda x: x[agent.burn_in :], drawn.steps)
        return later, agent.replayed(params, drawn), whole[:, agent.burn_in :]

    steps, q, expected = replay(lane.state)
    assert steps.ended.any()
    np.testing.assert_allclose(q, expected, atol=1e-5)
    np.testing.assert_allclose(taken(dithered(q[0], 0.5), steps.action), steps.extras.probability)


def test_each_network_bootstraps_from_its_own_values_and_rewards():
    settings = {"rescale": False, "target_epsilon": 0, "returns": "n_step", "lookahead": 1}
    agent = Agent57(policies=2, exploring_discount=0.5, **settings).bind(SPEC)
    q = jnp.array([[5.0, 0, 4], [0, 5, 3]])[:, None].repeat(2, axis=1)
    targets = agent.targets(sequence(2, policy=1)[0], jnp.array([[1.0, 0], [10, 0]]), q, q)
    np.testing.assert_allclose(targets[:, 0], [1 + 4 / 2, 10 + 3 / 2], rtol=1e-6)


def test_the_bandit_tries_every_policy_then_moves_to_the_one_that_pays():
    agent = Agent57(actors=2, window=40, bandit_epsilon=0.2).bind(
        dataclasses.replace(SPEC, actors=2)
    )
    state = agent.init(KEY)

    def seed(key):
        def episode(bandit, x):
            bandit, policy = agent.choose_policy(x[0], state, bandit)
            paid = 2.0 * (policy == jnp.where(x[1] < 200, 5, 2))
            return bandit._replace(episode_return=paid, finished=jnp.bool_(True)), policy

        first = agent.init_carry(key, state, 0).own.chooser
        return jax.lax.scan(episode, first, (jax.random.split(key, 400), jnp.arange(400)))[1]

    chosen = np.asarray(jax.vmap(seed)(jax.random.split(KEY, 8)))
    assert (np.sort(chosen[:, :8]) == np.arange(8)).all()
    assert ((chosen[:, 100:200] == 5).mean(axis=1) > 0.55).all()
    assert ((chosen[:, 300:] == 2).mean(axis=1) > 0.55).all()


def test_r2d2_recalls_a_cue():
    assert (
        run("r2d2", "gymnax/MemoryChain-bsuite", seeds=2, steps=48_000).seeds.eval_return.min() == 1
    )


@pytest.mark.slow
def test_the_task_network_recovers_a_known_value_at_any_beta():
    """Two steps pay 1 each, so policy j's value at the start is 1 + gamma_j. Over 8 seeds."""
    for scale in (0.1, 100.0):
        for seed in range(8):
            agent = Agent57(policies=4, meta_controller=False, novelty=NGUBonus(scale=scale))
            agent, _, lane = trained(agent, Corridor(), 4000, seed)
            blank, policies = agent._blank(), jnp.arange(4)
            inputs = jax.tree.map(lambda x: jnp.full((1, 4), x), blank.inputs)._replace(
                policy=policies[None]
            )
            memory = jnp.zeros((4, *blank.memory.shape))
            q = agent.unroll(lane.state.online.params, memory, jnp.zeros((1, 4), int), inputs)[1]
            np.testing.assert_allclose(
                returns.unscaled(q[0, 0]).max(-1), 1 + agent.discounts(policies), atol=0.05
            )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        (R2D2(), {"double": False, "duelling": False, "rescale": False, "stored_state": False}),
        (
            R2D2(),
            {
                "burn_in": 0,
                "priority_exponent": 0.0,
                "importance_exponent": 0.0,
                "returns": "retrace",
            },
        ),
        (Agent57(), {"separate_networks": False, "meta_controller": False}),
        (NGU(), {"novelty": NGUBonus(scale=1.0, max_multiplier=1.0)}),
        (NGU(), {"novelty": NGUBonus(scale=1.0, episodic_novelty=False)}),
    ],
)
def test_switching_a_part_off_changes_what_is_learned(agent, changes):
    def learned(agent):
        return jax.tree.leaves(trained(agent, KeyDoor(), 400)[2].state.online.params[0])[0]

    usual = learned(agent)
    for key, value in changes.items():
        assert not np.array_equal(learned(agent.replace(**{key: value})), usual), key


@pytest.mark.slow
def test_ngu_and_agent57_solve_a_key_door_that_r2d2_does_not():
    scores = (
        run("r2d2,ngu,agent57", "key_door", seeds=4, steps=600_000)
        .seeds.groupby("agent")
        .eval_return
    )
    assert scores.max()["r2d2"] == 0
    assert (scores.mean()[["ngu", "agent57"]] >= 0.75).all()
