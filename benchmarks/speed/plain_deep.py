"""Deep agents as a competent user would write them: one scan on gymnax, for vmap.

Observations are dense vectors, as gymnax gives them. Schedules follow the scan's own counter, so
no `cond` runs both of its branches under vmap.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from cases import Case
from jax_peer import Dense

CAPACITY, BATCH = 10_000, 128
ACTORS, ROLLOUT, EPOCHS, MINIBATCHES = 16, 32, 4, 4


def _mlp(width: int, outputs: int, activation: Any) -> Any:
    return nn.Sequential(
        [nn.Dense(width), activation, nn.Dense(width), activation, nn.Dense(outputs)]
    )


def _descend(optimiser: Any, trained: Any, loss: Any) -> Any:
    updates, moments = optimiser.update(jax.grad(loss)(trained[0]), trained[1])
    return optax.apply_updates(trained[0], updates), moments


def dqn(case: Case, key: jax.Array) -> jax.Array:
    """DQN, or an ensemble with priors."""
    env, ensemble = Dense(case), case.agent == "prior_dqn"
    params, members = env.default_params, 20 if ensemble else 1
    actions = env.action_space(params).n
    network, optimiser = _mlp(50 if ensemble else 64, actions, nn.relu), optax.adam(1e-3)
    reset_key, init_key, key = jax.random.split(key, 3)
    obs, state = env.reset(reset_key, params)
    weights, priors = (
        jax.vmap(network.init, (0, None))(keys, obs)
        for keys in jax.random.split(init_key, (2, members))
    )

    def q(weights: Any, prior: Any, obs: jax.Array) -> Any:
        return network.apply(weights, obs) + (5 * network.apply(prior, obs) if ensemble else 0)

    def loss(weights: Any, target: Any, batch: Any) -> Any:
        obs, action, reward, done, following = batch
        all_q = jax.vmap(q, (0, 0, None))
        goal = reward + 0.99 * ~done * all_q(target, priors, following).max(axis=-1)
        chosen = (all_q(weights, priors, obs) * jax.nn.one_hot(action, actions)).sum(axis=-1)
        return ((goal - chosen) ** 2).mean(axis=-1).sum()

    def step(loop: Any, t: jax.Array) -> tuple[Any, None]:
        key, obs, state, member, trained, target, replay, total = loop
        key, explore_key, draw_key, step_key, sample_key = jax.random.split(key, 5)
        own = jax.tree.map(lambda x: x[member], (trained[0], priors))
        action = q(own[0], own[1], obs).argmax()
        if not ensemble:
            explore = jax.random.uniform(explore_key) < 0.05
            action = jnp.where(explore, jax.random.randint(draw_key, (), 0, actions), action)
        following, state, reward, done, _ = env.step(step_key, state, action, params)
        member = jnp.where(done, jax.random.randint(draw_key, (), 0, members), member)
        row = (obs, action, reward, done, following)
        replay = jax.tree.map(lambda stored, x: stored.at[t % size].set(x), replay, row)
        index = jax.random.randint(sample_key, (BATCH,), 0, jnp.minimum(t + 1, size))
        batch = jax.tree.map(lambda stored: stored[index], replay)
        trained = jax.lax.cond(
            t + 1 >= BATCH,
            lambda: _descend(optimiser, trained, lambda w: loss(w, target, batch)),
            lambda: trained,
        )
        with jax.named_scope("period_4"):  # for hlo_counts.py
            target = jax.lax.cond(t % 4 == 3, lambda: trained[0], lambda: target)
        return (key, following, state, member, trained, target, replay, total + reward), None

    size, example = min(CAPACITY, case.steps), (obs, jnp.int32(0), 0.0, False, obs)
    replay = jax.tree.map(lambda x: jnp.zeros((size, *jnp.shape(x)), jnp.result_type(x)), example)
    start = (key, obs, state, 0, (weights, optimiser.init(weights)), weights, replay, 0.0)
    return jnp.asarray(jax.lax.scan(step, start, jnp.arange(case.steps))[0][-1]) / case.steps


def ppo(case: Case, key: jax.Array) -> jax.Array:
    """PPO, or PPO with RND: a second value head, whitened inputs and a normalised bonus."""
    env, has_rnd = Dense(case), case.agent == "ppo+rnd"
    params, streams = env.default_params, 2 if has_rnd else 1
    policy, value = _mlp(64, env.action_space(params).n, jnp.tanh), _mlp(64, streams, jnp.tanh)
    predictor, rnd_optimiser = _mlp(64, 32, nn.leaky_relu), optax.adam(1e-3)
    rnd_target = nn.Sequential([nn.Dense(64), nn.leaky_relu, nn.Dense(32)])
    optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3, eps=1e-5))
    reset_key, policy_key, value_key, key = jax.random.split(key, 4)
    obs, states = jax.vmap(env.reset, (0, None))(jax.random.split(reset_key, ACTORS), params)
    weights = (policy.init(policy_key, obs), value.init(value_key, obs))

    predictor_key, target_key, key = jax.random.split(key, 3)
    predictor_weights = predictor.init(predictor_key, obs)
    target_weights = rnd_target.init(target_key, obs)

    def heads(weights: Any, obs: jax.Array) -> tuple[jax.Array, Any]:
        return jax.nn.log_softmax(policy.apply(weights[0], obs)), value.apply(weights[1], obs)

    def compute_novelty(weights: Any, inputs: jax.Array) -> Any:
        targets: Any = rnd_target.apply(target_weights, inputs)
        return ((predictor.apply(weights, inputs) - targets) ** 2).mean(axis=-1)

    def loss(weights: Any, batch: Any) -> Any:
        obs, action, old, advantage, goal = batch
        logs, values = heads(weights, obs)
        ratio = jnp.exp((logs * jax.nn.one_hot(action, logs.shape[1])).sum(axis=1) - old)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = jnp.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
        error = ((values - goal) ** 2).sum(axis=1) / 4
        return (error - gain + 0.01 * (jnp.exp(logs) * logs).sum(axis=1)).mean()

    def iteration(loop: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        (trained, rnd_trained), obs, states, statistics = loop

        def step(at: Any, key: jax.Array) -> tuple[Any, Any]:
            keys, (logs, values) = jax.random.split(key, ACTORS + 1), heads(trained[0], at[0])
            action = jax.random.categorical(keys[0], logs)
            stepped = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], at[1], action, params)
            return stepped[:2], (
                at[0],
                action,
                logs[jnp.arange(ACTORS), action],
                values,
                *stepped[2:4],
            )

        def backward(later: Any, x: Any) -> tuple[Any, jax.Array]:
            values, reward, done = x
            advantage = reward - values + 0.99 * ~done * (later[1] + 0.95 * later[0])
            return (advantage, values), advantage

        def update(learners: Any, batch: Any) -> tuple[Any, None]:
            trained, rnd_trained = learners
            if has_rnd:
                rnd_trained = _descend(
                    rnd_optimiser, rnd_trained, lambda w: compute_novelty(w, batch[1]).mean()
                )
            return (_descend(optimiser, trained, lambda w: loss(w, batch[0])), rnd_trained), None

        def epoch(learners: Any, key: jax.Array) -> tuple[Any, None]:
            order = jax.random.permutation(key, ACTORS * ROLLOUT).reshape(MINIBATCHES, -1)
            batches = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[order], (data, inputs))
            return jax.lax.scan(update, learners, batches)[0], None

        keys = jax.random.split(key, ROLLOUT + EPOCHS)
        (obs, states), rollout = jax.lax.scan(step, (obs, states), keys[:ROLLOUT])
        rewards, dones, inputs = rollout[4][..., None], rollout[5][..., None], None
        if has_rnd:
            obs_moments, sum_moments, sums = statistics
            successors = jnp.concatenate([rollout[0][1:], obs[None]])
            obs_moments = _merge_moments(obs_moments, successors)
            inputs = ((successors - obs_moments[1]) / jnp.sqrt(obs_moments[2] + 1e-8)).clip(-5, 5)
            bonuses = compute_novelty(rnd_trained[0], inputs)
            sums, history = jax.lax.scan(lambda s, b: (0.99 * s + b,) * 2, sums, bonuses)
            sum_moments = _merge_moments(sum_moments, history)
            statistics = obs_moments, sum_moments, sums
            rewards = jnp.stack([rollout[4], bonuses / jnp.sqrt(sum_moments[2])], axis=-1)
            dones &= jnp.array([True, False])
        last = (jnp.zeros((ACTORS, streams)), heads(trained[0], obs)[1])
        advantage = jax.lax.scan(backward, last, (rollout[3], rewards, dones), reverse=True)[1]
        data = (*rollout[:3], advantage.sum(axis=-1), advantage + rollout[3])
        learners = jax.lax.scan(epoch, (trained, rnd_trained), keys[ROLLOUT:])[0]
        return (learners, obs, states, statistics), rollout[4].mean()

    keys = jax.random.split(key, case.steps // (ACTORS * ROLLOUT))
    rnd_trained = (predictor_weights, rnd_optimiser.init(predictor_weights)) if has_rnd else None
    statistics = (0.0, 0 * obs[0], 0 * obs[0] + 1), (0.0, 0.0, 1.0), jnp.zeros(ACTORS)
    learners = (weights, optimiser.init(weights)), rnd_trained
    start = (learners, obs, states, statistics if has_rnd else None)
    return jax.lax.scan(iteration, start, keys)[1].mean()


def _merge_moments(moments: Any, rollout: jax.Array) -> Any:
    """Return the count, mean and variance, with the samples of a [time, actor] array added."""
    count, mean, variance = moments
    count += ROLLOUT * ACTORS
    weight, shift = ROLLOUT * ACTORS / count, rollout.mean(axis=(0, 1)) - mean
    variance += weight * (rollout.var(axis=(0, 1)) - variance) + weight * (1 - weight) * shift**2
    return count, mean + weight * shift, variance
