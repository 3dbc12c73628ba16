"""What every bonus must do, and each one's formula."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from explorax import (
    CTS,
    DORA,
    E3B,
    ICM,
    PPO,
    RE3,
    RIDE,
    RND,
    Count,
    Disagreement,
    EpisodicCuriosity,
    Forward,
    NGUBonus,
    NovelD,
    PixelCNN,
    SimHash,
    registry,
)
from explorax.engine.loop import Loop
from explorax.engine.program import program_for
from explorax.methods.bonuses.cts import pseudo_count
from explorax.methods.bonuses.episodic_curiosity import percentile
from explorax.methods.bonuses.pixelcnn import Model
from explorax.parts.counting import CountTable, signature
from explorax.parts.intrinsic import Intrinsic
from explorax.parts.learned_bonus import LearnedBonus
from explorax.parts.neighbours import Memory
from explorax_envs import DiscoMaze, Finite, KeyDoor, MountainCar, Spec
from helpers import KEY, moved, rollout, run, step, trained

VECTORS = Spec(2, (6,), jnp.float32, unit_obs=True, horizon=40, steps=1000)
INDICES = Spec(2, finite=Finite(6), horizon=40, steps=1000)
EPISODIC = ("e3b", "episodic_curiosity", "ngu_bonus", "noveld", "ride")
LIFELONG = [name for name in registry.bonuses() if name not in EPISODIC]
SPACES = [Forward(space=space) for space in ("pixels", "autoencoder", "vae", "inverse")]


def absorbed(bonus, steps, key=KEY):
    """The raw bonuses of one actor's first steps."""
    return Intrinsic.init(key, bonus, len(steps.action)).absorb(key, bonus, steps)[1][:, 0]


def slow_but(quick, cases):
    return [c if c in quick else pytest.param(c, marks=pytest.mark.slow) for c in cases]


def seeds_mean_and_error(values):
    return values.mean(axis=0), 2.13 * values.std(axis=0, ddof=1) / 4  # 95%, for 16 seeds


@pytest.mark.parametrize("spec", [VECTORS, pytest.param(INDICES, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "bonus",
    slow_but(("count", "rnd", "icm", "simhash"), [*LIFELONG, "noveld", *SPACES]),
    ids=lambda bonus: getattr(bonus, "space", bonus),
)
def test_a_lifelong_bonus_falls_with_visits_and_stays_higher_on_a_new_state(bonus, spec):
    """Over 16 seeds. States 0 to 3 are walked again and again; 4 and 5 wait until the end."""
    bonus = (registry.bonuses()[bonus]() if isinstance(bonus, str) else bonus).bind(spec)
    if bonus.unmet_need():
        assert "use count" in bonus.unmet_need()
        return

    def walk(states):
        obs = states if spec.finite else jax.nn.one_hot(states, 6)
        actions = states[1:] % 2
        return rollout(obs[:-1], actions, 0, obs[1:], truncated=jnp.arange(len(actions)) % 4 == 3)

    def seed(key):
        def lap(intrinsic, key):
            steps = walk(jnp.arange(9) % 4)
            intrinsic, raw = intrinsic.absorb(key, bonus, steps)
            return intrinsic.train(key, bonus, steps.flatten()), raw[:, 0]

        intrinsic = Intrinsic.init(key, bonus, 8)
        intrinsic, raw = jax.lax.scan(lap, intrinsic, jax.random.split(key, 200))
        new = intrinsic.absorb(key, bonus, walk(jnp.array([3, 4, 5])))[1]
        return jnp.stack([raw[:2].max(), raw[-10:].mean(), new.max()])

    first, seen, new = np.asarray(jax.lax.map(seed, jax.random.split(KEY, 16))).T
    for higher in (first, new):
        mean, error = seeds_mean_and_error(higher - seen)
        assert mean - error > 0


@pytest.mark.parametrize("name", slow_but(("e3b", "ride"), EPISODIC))
def test_an_episodic_bonus_falls_on_a_revisit_and_its_memory_clears(name):
    """Over 16 seeds, trained on walks along a line. An episode then goes 0 1 ... 0 1 15 16."""
    spec = dataclasses.replace(VECTORS, obs_shape=(30,))
    bonus = registry.bonuses()[name]().bind(spec)
    assert bonus.episodic_return

    def walk(states, ends):
        obs, ends = jax.nn.one_hot(states, 30), jnp.isin(jnp.arange(len(states) - 1), ends)
        return rollout(obs[:-1], (jnp.diff(states) > 0).astype(int), 0, obs[1:], truncated=ends)

    def seed(key):
        def lap(intrinsic, key):
            steps = walk(
                jnp.where(jax.random.bernoulli(key), jnp.arange(30), jnp.arange(29, -1, -1)),
                jnp.array(28),
            )
            return intrinsic.absorb(key, bonus, steps)[0].train(key, bonus, steps.flatten()), None

        laps = jax.random.split(key, 300 if name == "episodic_curiosity" else 20)
        intrinsic = jax.lax.scan(lap, Intrinsic.init(key, bonus, 29), laps)[0]
        episode = jnp.array([0, 1] * 12 + [15, 16])
        twice = walk(jnp.concatenate([episode, episode]), jnp.array(25))
        return intrinsic.absorb(key, bonus, twice)[1][:, 0]

    raw = np.asarray(jax.lax.map(seed, jax.random.split(KEY, 16)))
    revisit = raw[:, 22]
    for higher in (raw[:, 0], raw[:, 23], raw[:, 26]):  # first visits, and one in the next episode
        mean, error = seeds_mean_and_error(higher - revisit)
        assert mean - error > 0
    if name != "ngu_bonus":  # whose mean distance outlives the episode
        np.testing.assert_allclose(raw[:, 26:50], raw[:, :24], rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.bonuses())
def test_no_part_of_a_bonus_is_dead(name):
    """Trained parameters move, fixed ones do not, and the bonus changes what the learner learns."""
    agent = registry.make_agent(f"ppo+{name}").replace(actors=64, rollout=16)
    task = KeyDoor(observation="image", rooms=1)
    _, first, last = trained(agent, task, 160)
    before, after = first.state.intrinsic.state, last.state.intrinsic.state
    if isinstance(agent.bonus, LearnedBonus) or name == "pixelcnn":
        assert all(moved(before.params, after.params))
    if isinstance(agent.bonus, LearnedBonus):
        assert not any(moved(before.fixed, after.fixed))
    if name == "ae_hash":
        assert all(moved(before.own.encoder, after.own.encoder))
    if name in ("re3", "simhash"):  # each keeps its random projection first
        assert set(moved(before[0], after[0])) == {False}
    unpaid = trained(agent.replace(bonus=agent.bonus.replace(scale=0.0)), task, 160)[2]
    assert all(moved(last.state.trained.params, unpaid.state.trained.params))
    assert last.trail.bonus_totals.any()
    if name != "re3":  # in one room, every state soon has three copies in its memory
        assert last.state.intrinsic.paid.std() > 0
    assert last.trail.bonus_steps.sum() == 64 * 160


@pytest.mark.slow
@pytest.mark.parametrize("name", registry.bonuses())
def test_defaults_beat_the_learner_alone_on_a_sparse_task(name):
    """The `bonuses` suite in miniature."""
    on_rooms = name == "noveld" or name in LIFELONG
    task, steps = (KeyDoor(), 128_000) if on_rooms else (MountainCar(horizon=300), 102_400)
    if name in ("cts", "pixelcnn"):
        task, steps = KeyDoor(rooms=2, observation="symbolic" if name == "cts" else "image"), 64_000
    seeds = run(["ppo", f"ppo+{name}"], task, seeds=8, steps=steps).seeds
    plain, helped = seeds.total_reward.to_numpy(float).reshape(2, -1)
    assert (helped > plain).sum() >= 5
    assert helped.mean() > 1.2 * plain.mean()


@pytest.mark.slow
def test_the_tv_traps_pixel_error_and_not_disagreement():
    options = {"space": "pixels", "task_weight": 0.0, "scale": 1.0}
    agents = [PPO(bonus=Forward(**options)), PPO(bonus=Disagreement(**options))]
    curves = run(agents, "noisy_tv", seeds=4, steps=204_800).curves
    late = curves[curves.steps > 150_000].groupby("agent", sort=False)
    trapped, free = late.tv_share.mean()
    assert trapped > 0.6
    assert free < trapped / 2


@pytest.mark.parametrize("name", registry.bonuses())
def test_memory_does_not_grow_with_steps(name):
    agent = registry.make_agent(f"ppo+{name}")
    short, long = (program_for(agent, Loop(KeyDoor(), steps)).lane_bytes for steps in (100, 10**9))
    assert short == long


@pytest.mark.parametrize("spec", [VECTORS, INDICES])
def test_exact_counts_are_of_the_true_successor(spec):
    """The jump from a last state to the next episode's first is never counted or paid."""
    obs, following = jnp.array([0, 1, 0, 2]), jnp.array([1, 5, 1, 1])
    if not spec.finite:
        obs, following = jax.nn.one_hot(obs, 6), jax.nn.one_hot(following, 6)
    steps = rollout(obs, [0] * 4, 0, following, terminated=[0, 1, 0, 0])
    np.testing.assert_allclose(absorbed(Count().bind(spec), steps) ** -2, [3, 1, 3, 3], rtol=1e-5)


def test_a_crowded_count_table_stays_exact_and_a_full_one_merges_nothing():
    things = np.random.default_rng(0).integers(50, size=(400, 1))
    table = CountTable.empty(64).add(signature(things[:150])).add(signature(things[150:]))
    expected = np.bincount(things[:, 0], minlength=60)
    assert table.look_up(signature(np.arange(60)[:, None])).tolist() == expected.tolist()
    found = CountTable.empty(8).add(signature(things)).look_up(signature(np.arange(60)[:, None]))
    assert (found > 0).sum() == 8
    assert ((found == 0) | (found == expected)).all()


def test_simhash_bits_differ_with_probability_angle_over_pi():
    bonus = SimHash(bits=20_000).bind(Spec(2, (2,), jnp.float32))
    state = bonus.init(KEY)
    state = state._replace(inputs=state.inputs._replace(variance=jnp.zeros(2)))
    codes = bonus.code(state, jnp.array([[1.0, 0], [np.cos(1), np.sin(1)]]))
    assert (codes[0] != codes[1]).mean() == pytest.approx(1 / np.pi, abs=0.01)


def test_the_pseudo_count_of_empirical_frequencies_is_the_count():
    before, after = 3 / 10, 4 / 11
    assert pseudo_count(jnp.log(after / before), jnp.log(after)) == pytest.approx(3, rel=1e-5)
    assert pseudo_count(jnp.float32(-0.1), jnp.float32(-1)) == np.inf


def test_cts_on_one_pixel_counts_visits_plus_its_prior():
    """Every depth then has the same estimate, (n + 1/8) / (t + 1)."""
    obs = jnp.array([[0.0], [1], [1], [0], [1]])
    found = absorbed(
        CTS().bind(dataclasses.replace(VECTORS, obs_shape=(1,))), rollout(obs, [0] * 5, 0, obs)
    )
    np.testing.assert_allclose(found**-2 - 0.01, np.array([0, 0, 1, 1, 2]) + 1 / 8, rtol=1e-4)


def test_large_images_become_one_grey_frame():
    bonus = CTS().bind(Spec(2, (84, 84, 4), jnp.uint8, unit_obs=True))
    frame = bonus.frame(jnp.zeros((84, 84, 4), jnp.uint8).at[..., -1].set(255))
    assert frame.shape == (42, 42, 1)
    assert (frame == 7).all()


def test_pixelcnn_is_a_distribution_and_pays_its_decayed_gain():
    bonus = PixelCNN().bind(dataclasses.replace(VECTORS, obs_shape=(2, 2, 1)))
    state = bonus.init(KEY)._replace(frames=jnp.int32(3))
    frames = jnp.asarray(np.indices((8,) * 4).reshape(4, -1).T.reshape(-1, 2, 2, 1))
    densities = jax.jit(jax.vmap(bonus.log_density, (None, 0)))
    assert jnp.exp(densities(state.params, frames)).sum() == pytest.approx(1, rel=1e-4)
    outputs = [Model().apply(state.params, frames[number])[3] for number in (0, 512)]
    assert not np.allclose(*outputs)  # the last pixel sees the first
    new, paid = jax.jit(bonus.absorb)(state, frames[99])
    gain = densities(new.params, frames)[99] - densities(state.params, frames)[99]
    assert paid == pytest.approx(np.sqrt(np.expm1(0.1 * gain / 2)), rel=1e-3)


def test_dora_is_sarsa_and_with_no_discount_counts_visits():
    """Plus 1. The last step still awaits its next action."""
    steps = rollout([0, 1, 0, 1, 0], [1, 0, 1, 1, 1], 0, [1, 0, 1, 0, 1])
    found = absorbed(DORA(discount=0.0).bind(INDICES), steps)
    np.testing.assert_allclose(found**-2, [3, 2, 3, 2, 3], rtol=1e-5)
    bonus = DORA(discount=0.5, step_size=0.5).bind(INDICES)
    state = bonus.init(KEY)
    state = state._replace(own=state.own._replace(log_e=state.own.log_e.at[1, 0].set(np.log(0.1))))
    state, _ = bonus.record(KEY, state, rollout([0], [1], 0, [1]).flatten())
    state, _ = bonus.record(KEY, state, rollout([1], [0], 0, [2]).flatten())
    assert np.exp(state.own.log_e[0, 1]) == pytest.approx(
        0.5 * 0.5 + 0.5 * 0.5 * 0.1
    )  # not the max


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"), [(0, 0, 0.375), (1, 0, 0.25), (0, 1, 0.5)]
)
def test_dora_never_looks_into_the_next_episode(terminated, truncated, expected):
    """E starts at 1/2. A truncated step has no next action, so it is skipped."""
    bonus = DORA(discount=0.5, step_size=0.5).bind(INDICES)
    steps = rollout([0, 1], [1, 0], 0, [1, 2], [terminated, 0], [truncated, 0])
    state, _ = bonus.record(KEY, bonus.init(KEY), steps.flatten())
    assert np.exp(state.own.log_e[0, 1]) == pytest.approx(expected, rel=1e-5)


def test_disagreement_fades_on_pure_noise_while_forward_error_stays_at_its_variance():
    def final_bonus(bonus):
        bonus = bonus.bind(VECTORS)

        def learn(state, key):
            noise = jax.random.normal(key, (64, 6))
            steps = rollout(jnp.ones((64, 6)), [0] * 64, 0, noise).flatten()
            state, raw = bonus.record(key, state, steps)
            return bonus.train(key, state, steps), raw.mean()

        return jax.lax.scan(learn, bonus.init(KEY), jax.random.split(KEY, 600))[1][-50:].mean()

    assert final_bonus(Forward(space="pixels")) == pytest.approx(1, abs=0.08)
    assert final_bonus(Disagreement(space="pixels")) < 0.005


def test_only_icm_lets_the_forward_loss_reach_the_encoder():
    batch = rollout([0, 1], [0, 1], 0, [1, 2]).flatten()

    def encoder_gradient(loss, params):
        return jax.grad(loss)(params)["features"]["encoder"]["Linear_1"]["kernel"]

    forward, icm = Forward(space="inverse").bind(INDICES), ICM().bind(INDICES)
    state = forward.init(KEY)
    inverse = encoder_gradient(
        lambda p: icm.embedding.loss(KEY, p["features"], batch), state.params
    )
    np.testing.assert_allclose(
        encoder_gradient(lambda p: forward.loss(KEY, p, state, batch), state.params),
        inverse,
        atol=1e-6,
    )
    own = encoder_gradient(lambda p: icm.loss(KEY, p, state, batch), state.params) - 0.8 * inverse
    assert np.abs(own).max() > 0.01


def test_rnd_whitens_and_clips_its_input():
    bonus = RND().bind(VECTORS)
    obs = jax.random.normal(KEY, (50, 6))
    plain, shifted = (absorbed(bonus, rollout(x, [0] * 50, 0, x)) for x in (obs, 100 + 7 * obs))
    np.testing.assert_allclose(plain, shifted, rtol=2e-3)
    state, _ = bonus.record(KEY, bonus.init(KEY), rollout(obs, [0] * 50, 0, obs).flatten())
    assert state.whitened(jnp.full(6, 1e6)).tolist() == [5] * 6


def test_ngu_worked_values():
    bonus = NGUBonus()
    assert bonus.episodic(jnp.zeros(10), 1.0) == pytest.approx(0.316, abs=5e-4)
    assert bonus.episodic(jnp.full(10, 3.0), 3.0) == pytest.approx(30.5, abs=0.05)
    assert bonus.episodic(jnp.array([0, jnp.inf]), 0.0) == pytest.approx(1 / 1.001)
    assert bonus.episodic(jnp.zeros(65), 1.0) == 0


def test_ngu_multiplier_is_alive_and_clipped():
    bonus = NGUBonus(max_multiplier=3.0).bind(INDICES)
    state = bonus.init(KEY)
    errors = bonus.lifelong.error(state.params["rnd"], state.fixed["rnd"], jnp.arange(6))
    obs = jnp.array([errors.argmin()] * 39 + [errors.argmax()])
    multipliers = bonus.record(KEY, state, rollout(obs, [0] * 40, 0, obs).flatten())[1][2]
    assert multipliers.tolist() == [1] * 39 + [3]


def test_ngu_multiplies_its_episodic_reward():
    bonus = NGUBonus(features=2).bind(INDICES)

    def paid(multiplier):
        noted = step(0, 0, 0, 1)._replace(extras=(jnp.zeros(2), jnp.ones(2), multiplier))
        return float(bonus.reward(KEY, None, bonus.empty_memory(), noted)[1])

    assert paid(1.0) > 0
    assert paid(3.0) == pytest.approx(3 * paid(1.0))


@pytest.mark.parametrize("features", [2, 200])
def test_distances_in_narrow_and_wide_embeddings(features):
    memory = Memory.empty(4, features).add(jnp.arange(2.0)[:, None] * jnp.ones(features))
    assert memory.nearest(jnp.full(features, 3), 3).tolist() == [4 * features, 9 * features, np.inf]


def test_e3b_with_one_hot_features_counts():
    steps = rollout([0, 1, 1, 0], [0] * 4, 0, [1, 1, 0, 1])
    found = absorbed(E3B(space="pixels").bind(INDICES), steps)
    np.testing.assert_allclose(found, 1 / (np.array([0, 1, 1, 2]) + 0.1), rtol=1e-5)


def test_ride_divides_the_change_by_the_root_of_episodic_visits():
    steps = rollout([0, 1, 1, 0], [0] * 4, 0, [1, 1, 0, 1])
    found = absorbed(RIDE(space="pixels").bind(INDICES), steps)
    np.testing.assert_allclose(found, np.sqrt([2, 0, 2 / 2, 2 / 3]), rtol=1e-5)


def test_noveld_pays_the_rise_in_novelty_on_first_visits():
    bonus = NovelD().bind(INDICES)
    state = bonus.init(KEY)
    novelty = np.sqrt(32 * bonus.error(state.params, state.fixed, jnp.arange(6)))
    found = absorbed(bonus, rollout([0, 1, 0, 1], [0] * 4, 0, [1, 0, 1, 2]))
    expected = [novelty[1] - novelty[0] / 2, 0, 0, novelty[2] - novelty[1] / 2]
    np.testing.assert_allclose(found, np.maximum(expected, 0), rtol=1e-5)


def test_re3_pays_the_kth_distance_and_never_counts_the_state_itself():
    bonus = RE3(neighbours=2).bind(INDICES)
    state, first = bonus.record(KEY, bonus.init(KEY), rollout(0, [0] * 3, 0, [1, 1, 2]).flatten())
    _, second = bonus.record(KEY, state, rollout(0, [0] * 2, 0, [1, 2]).flatten())
    one, two = bonus.embedding.embed(None, state.encoder, jnp.array([1, 2]))
    assert not first.any()
    np.testing.assert_allclose(second, [0, np.log1p(np.linalg.norm(one - two))], atol=1e-5)


def test_a_memory_forgets_its_oldest_entries_and_masks_empty_slots():
    memory = Memory.empty(3, 1).add(jnp.array([5.0]))
    assert memory.nearest(jnp.zeros(1), 2).tolist() == [25, np.inf]
    memory = memory.add(jnp.array([[1.0], [2], [3]]))
    assert memory.nearest(jnp.array([5.0]), 9).tolist() == [4, 9, 16]
    assert memory.cleared().matches(jnp.array([3.0])) == 0


def test_episodic_curiosity_takes_a_percentile_of_used_slots():
    values = jnp.arange(30.0)
    assert percentile(values, values < 20) == 17
    assert percentile(values, values < 0) == 0


def test_reachability_pairs_never_cross_an_episode():
    spec = Spec(2, finite=Finite(200), horizon=50, actors=2)
    bonus = EpisodicCuriosity(history=150).bind(spec)
    time = jnp.arange(100)[:, None] + jnp.array([0, 100])
    steps = jax.tree.map(lambda x: jnp.broadcast_to(x, (100, 2)), step(0, 0, 0, 0))
    steps = steps._replace(obs=time, truncated=time % 50 == 49).flatten()
    state, _ = bonus.record(KEY, bonus.init(KEY), steps)
    first, second, near, valid = bonus.draw_pairs(KEY, state.own, 2000)
    apart = np.abs(first - second)
    assert (first // 50 == second // 50)[valid].all()
    assert set(apart[valid & near].tolist()) == {0, 1, 2}
    assert apart[valid & ~near].min() == 7


@pytest.mark.slow
def test_inverse_features_see_through_the_disco_maze_and_random_ones_do_not():
    """Scripted paths walk out along a corridor and back. Over 16 seeds, each with its own mazes."""
    task = DiscoMaze(size=7)
    moves = jnp.array([(-1, 0), (0, 1), (1, 0), (0, -1)])

    def legal_steps(key):
        _, state = task.reset_env(key, None)

        def move(state, key):
            action_key, step_key = jax.random.split(key)
            is_open = ~state.walls[*(state.position + moves).T]
            action = jax.random.categorical(action_key, jnp.log(is_open))
            obs, after, *_ = task.step_env(step_key, state, action, None)
            return after, (task.image(state, None), action, obs)

        return jax.lax.scan(move, state, jax.random.split(key, 2))[1]

    def path(key):
        _, state = task.reset_env(key, None)

        def move(state, x):
            obs, state, *_ = task.step_env(x[0], state, x[1], None)
            return state, obs

        state = state.replace(position=jnp.array([1, 1]))  # the top row is always open
        script = jnp.array([1, 1, 3, 1, 1, 1, 3, 3])  # columns 2 3 2 3 4 5 4 3
        return jax.lax.scan(move, state, (jax.random.split(key, 8), script))[1]

    def separation(key, space):
        """How often a revisit lies nearer the earlier steps than a new cell does."""
        bonus = NGUBonus(space=space, hidden=(32,), features=8).bind(task.spec)

        def learn(state, key):
            obs, action, following = jax.vmap(legal_steps)(jax.random.split(key, 32))
            obs, action, following = (jax.lax.collapse(x, 0, 2) for x in (obs, action, following))
            steps = rollout(obs, action, 0, following).flatten()
            return bonus.train(key, bonus.track(state, steps), steps), None

        updates = jax.random.split(key, 400 if space == "inverse" else 5)
        state = jax.lax.scan(learn, bonus.init(key), updates)[0]
        obs = state.whitened(jax.vmap(path)(jax.random.split(jax.random.fold_in(key, 999), 64)))
        own = state.params["features"], state.fixed["features"]
        embedded = bonus.embedding.embed(*own, obs)
        distances = jnp.linalg.norm(embedded[:, :, None] - embedded[:, None], axis=-1)
        nearest = jnp.where(jnp.tri(8, k=-1, dtype=bool), distances, jnp.inf).min(axis=2)
        return (nearest[:, [2, 3, 6, 7], None] < nearest[:, None, [1, 4, 5]]).mean()

    scores = {
        space: np.asarray(
            jax.lax.map(lambda k, s=space: separation(k, s), jax.random.split(KEY, 16))
        )
        for space in ("inverse", "random")
    }
    print({space: seeds_mean_and_error(values) for space, values in scores.items()})
    assert scores["inverse"].mean() > 0.9
    assert scores["random"].mean() < 0.75
