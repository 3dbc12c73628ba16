import jax
import jax.numpy as jnp
import numpy as np
import pytest
from bsuite.environments.mountain_car import MountainCar as BsuiteMountainCar
from PIL import Image
from scipy import ndimage

import explorax
from explorax_envs import DiscoMaze, KeyDoor, MountainCar, NoisyTV, grid
from helpers import KEY, run


def shortest_path(task, params, state, key=KEY):
    """Steps to the first reward, by breadth-first search through the task itself."""
    advance = jax.jit(jax.vmap(task.step_env, (None, None, 0, None)))
    seen, frontier = set(), [state]
    for depth in range(1, task.spec.horizon + 1):
        states, frontier = frontier, []
        for state in states:
            _, after, reward, ended, info = jax.device_get(
                advance(key, state, jnp.arange(4), params)
            )
            if reward.any():
                return depth
            for action in np.flatnonzero(~ended):
                if info["place"][action] not in seen:
                    seen.add(info["place"][action])
                    frontier.append(jax.tree.map(lambda x, action=action: x[action], after))
    return None


@pytest.mark.parametrize("task", [KeyDoor(2, 5, 4), KeyDoor(3, 3), KeyDoor(1, 8, 9), NoisyTV(9)])
def test_every_layout_can_be_solved_within_the_horizon(task):
    for key in jax.random.split(KEY, 4):
        params = task.draw(key)
        assert shortest_path(task, params, task.reset_env(key, params)[1])


def test_a_door_needs_its_key_and_a_hazard_ends_the_episode():
    task = KeyDoor(rooms=2, hazards=4)
    params = task.default_params
    _, start = task.reset_env(KEY, params)
    at_door = start.replace(position=jnp.array([params.instance.doors[0], 4]))
    assert task.step_env(KEY, at_door, 1, params)[1].room == 0
    _, through, reward, ended, _ = task.step_env(KEY, at_door.replace(has_key=True), 1, params)
    assert (through.room, through.position[1], through.has_key, reward, ended) == (1, 0, 0, 0, 0)
    beside_hazard = start.replace(position=jnp.array([0, 1]))
    assert task.step_env(KEY, beside_hazard, 2, params)[2:4] == (0, True)


@pytest.mark.parametrize("observation", ["symbolic", "image", "index"])
def test_key_door_shows_each_state_differently(observation):
    task = KeyDoor(rooms=3, size=3, observation=observation)
    params = task.default_params
    _, start = task.reset_env(KEY, params)

    def observe(room, has_key, row, column):
        state = start.replace(room=room, has_key=has_key > 0, position=jnp.array([row, column]))
        return task.observe(KEY, state, None, params)

    shown = jax.vmap(observe)(*np.indices((3, 2, 3, 3)).reshape(4, -1))
    assert len(np.unique(shown, axis=0)) == 54


@pytest.mark.parametrize(("layout", "changes"), [("fixed", False), ("episode", True)])
def test_key_door_layouts(layout, changes):
    task = KeyDoor(layout=layout, observation="image")
    firsts = jax.vmap(task.reset_env, (0, None))(jax.random.split(KEY, 9), task.default_params)[0]
    assert (len(np.unique(firsts, axis=0)) > 1) == changes


def test_a_maze_is_a_tree():
    walls = np.asarray(grid.draw_maze(KEY, 11))
    assert ndimage.label(~walls)[1] == 1
    assert (~walls).sum() == 2 * 25 - 1
    assert walls[[0, -1]].all()
    assert walls[:, [0, -1]].all()


@pytest.mark.parametrize("observation", ["symbolic", "image"])
def test_the_tv_changes_only_when_switched_from_its_cell(observation):
    def views(task, actions):
        params = task.default_params
        _, state = task.reset_env(KEY, params)
        for key, action in zip(jax.random.split(KEY, len(actions)), actions, strict=True):
            obs, state, *_ = task.step_env(key, state, action, params)
            yield obs.tobytes()

    script = [4, 4, 1, 1, 4, 4, 0, 3]  # switch from afar; walk to the TV; switch twice; bump; leave
    seen = list(views(NoisyTV(observation=observation), script))
    assert [seen.index(view) for view in seen] == [0, 0, 2, 3, 4, 5, 5, 2]
    assert len(set(views(NoisyTV(observation=observation, tv=False), script))) == 3


def test_disco_walls_change_colour_and_end_the_episode():
    task = DiscoMaze(size=9)
    first, state = task.reset_env(KEY, None)
    state = state.replace(position=jnp.array([1, 1]))
    second, _, reward, crashed, _ = task.step_env(jax.random.key(1), state, 1, None)
    assert (reward, crashed) == (0, False)
    assert (first != second).any(axis=-1)[state.walls].mean() > 0.6
    assert task.step_env(KEY, state, 0, None)[3]
    assert (task.reset_env(jax.random.key(1), None)[1].walls != state.walls).any()


def test_mountain_car_moves_as_bsuites_does_and_pays_only_at_the_goal():
    theirs, ours = BsuiteMountainCar(seed=0), MountainCar()
    expected, (_, state) = theirs.reset(), ours.reset_env(KEY, None)
    state, advance, rewards = (
        state.replace(x=expected.observation[0, 0]),
        jax.jit(ours.step_env),
        [],
    )
    while not expected.last():
        action = 2 * int(state.velocity > 0)
        expected = theirs.step(action)
        _, state, reward, terminated, _ = advance(KEY, state, action, None)
        np.testing.assert_allclose(
            [state.x, state.velocity], expected.observation[0, :2], atol=1e-4
        )
        rewards.append(reward)
    assert terminated
    assert rewards == [0] * (len(rewards) - 1) + [1]


class Viewer(explorax.Agent):
    """Walks to the TV and stays. It claims a bonus of 3 for every step."""

    def act(self, key, state, carry, obs, t):
        return carry, jnp.where(t % 10 < 2, 1, 4)

    def last_bonuses(self, state):
        return jnp.full((1, 1), 3.0)


def test_diagnostics():
    results = run(Viewer(), NoisyTV(size=5, horizon=10), seeds=2, steps=30)
    row = results.seeds.iloc[0]
    assert (row.coverage, row.tv_share) == (2, 0.9)
    assert results.seeds.first_reward_step.isna().all()
    assert results.curves.coverage[:3].tolist() == [1, 2, 2]
    assert results.curves.tv_share[:3].tolist() == [0, 1, 1]
    figures = results.plot()
    assert figures["noisy_tv-visits"].axes[0].images[0].get_array()[1, 2:4].tolist() == [3, 27]
    line = figures["noisy_tv-bonus"].axes[0].lines[0]
    assert line.get_xydata().tolist() == [[visits, 3] for visits in (1, 2, 4, 8, 16)]


def test_time_to_first_reward():
    results = run("random", KeyDoor(1, 3, 0), seeds=16, steps=50)
    paid = results.curves.query("total_reward > 0").groupby("seed").steps.min()
    assert 0 < len(paid) < 16
    assert results.seeds.set_index("seed").first_reward_step.dropna().to_dict() == paid.to_dict()


def test_render_films_the_trained_policy(cli, tmp_path):
    path = tmp_path / "sea.gif"
    arguments = ("render", "rlsvi", "deep_sea", "--episodes", 300, "--out", path)
    assert cli(*arguments)[0] == 0
    with Image.open(path) as film:
        assert film.n_frames == 11
        film.seek(10)
        assert film.convert("RGB").getpixel((film.width - 1, film.height - 1)) == (255, 255, 255)
    assert "already exists" in cli(*arguments)[2]
    assert "no picture" in cli("render", "ids", "linear_bandit", "--steps", 9, "--out", path)[2]


@pytest.mark.parametrize(
    "name", ["chain", "cartpole_swingup", "mountain_car", "key_door", "noisy_tv"]
)
def test_pictures_are_rgb(name):
    task = explorax.registry.make_task(name)
    picture = task.render(task.reset_env(KEY, task.default_params)[1], task.default_params)
    assert picture.ndim == picture.shape[-1] == 3
    assert (picture.min(), picture.max()) == (0, 1)
