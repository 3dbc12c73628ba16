"""Information-directed sampling (Russo and Van Roy 2018), given weighted hypotheses.

`values` is [hypothesis, action], and `weights` sums to 1 over hypotheses.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import entr

from explorax.core.component import Array, Key
from explorax.parts.policies import INVALID, best, greedy


def shortfalls(values: Array, weights: Array) -> Array:
    """The expected regret of each action."""
    return (weights[:, None] * (values.max(axis=1, keepdims=True) - values)).sum(axis=0)


def variance_gains(values: Array, weights: Array) -> Array:
    """Var over the best action b of E[value(a) | b is best], for each action a."""
    is_best = best(values)
    is_best *= weights[:, None] / is_best.sum(axis=1, keepdims=True)
    centred = values - (weights[:, None] * values).sum(axis=0)
    shifts = jnp.matmul(is_best.T, centred, precision="highest")  # P(b) x the conditional shift
    chances = is_best.sum(axis=0)[:, None]
    return (shifts**2 / jnp.where(chances > 0, chances, 1)).sum(axis=0)


def mutual_information(values: Array, weights: Array, outcomes: Array, most: int) -> Array:
    """I(best action; outcome of a), where each hypothesis fixes each action's outcome."""
    joint = jax.nn.one_hot(outcomes, most) * weights[:, None, None]
    joint = jax.ops.segment_sum(joint, values.argmax(axis=1), values.shape[1])  # [best, a, outcome]
    separate = entr(joint.sum(axis=0)).sum(axis=-1) + entr(joint.sum(axis=2)).sum(axis=0)
    return jnp.maximum(separate - entr(joint).sum(axis=(0, 2)), 0)


def direct(key: Key, regrets: Array, gains: Array) -> Array:
    """Draw from the distribution that minimises E[regret]^2 / E[gain].

    Two actions suffice. For each pair the best mixture is an end or the one stationary point.
    An action with no regret has ratio 0, so once the best action is known it is taken.
    """
    extra_regret, extra_gain = regrets[:, None] - regrets, gains[:, None] - gains
    share = jnp.clip(jnp.nan_to_num(regrets / extra_regret - 2 * gains / extra_gain), 0, 1)
    regret, gain = regrets + share * extra_regret, gains + share * extra_gain
    ratios = jnp.where(regret <= 0, 0, regret**2 / jnp.maximum(gain, 0))
    first_key, second_key, mix_key = jax.random.split(key, 3)
    first = greedy(first_key, -ratios.min(axis=1))
    second = greedy(second_key, -ratios[first])
    action = jnp.where(jax.random.uniform(mix_key) < share[first, second], first, second)
    return jnp.where(jnp.isnan(regrets).any(), INVALID, action)
