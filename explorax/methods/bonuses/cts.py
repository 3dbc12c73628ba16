"""Pseudo-counts from a CTS density model (Bellemare et al. 2016).

With rho a frame's probability before one update on it and rho' after,

    N = rho (1 - rho') / (rho' - rho),    bonus = 1 / sqrt(N + 0.01).

Each pixel has its own context tree over four earlier neighbours (Veness et al. 2012). Each node
mixes its own frequency estimate with its child's prediction, by a weight that follows whichever
has predicted better and can switch. The paper also mixes Monte Carlo returns into DQN's target,
which is left out.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from explorax.backend.target import add_barrier
from explorax.core.component import Array, Key
from explorax.parts.density import LEVELS, DensityBonus
from explorax_envs.settings import NonNegative

NEIGHBOURS = ((0, -1), (-1, 0), (-1, -1), (-1, 1))
IN_A_ROW = ((0, -1), (0, -2), (0, -3), (0, -4))
FIRST_NODE = np.cumsum([0, *LEVELS ** np.arange(len(NEIGHBOURS) + 1)])  # of each depth
MAX_GAIN = 25.0


class Trees(NamedTuple):
    counts: Array  # [pixel x node, level]
    weights: Array  # [pixel x node]: of a node's own estimate against its child's
    frames: Array


def pseudo_count(gain: Array, log_after: Array) -> Array:
    """From log(rho' / rho) and log rho'. Infinite if the update did not raise the probability."""
    gain = jnp.minimum(gain, MAX_GAIN)
    return jnp.where(gain > 0, -jnp.expm1(log_after) / jnp.expm1(gain), jnp.inf)


def predictions(own: Array, weights: Array) -> Array:
    """What the subtree at each depth predicts, as [depth, pixel]."""
    mixed = [own[-1]]
    for depth in reversed(range(len(own) - 1)):
        mixed.append(weights[depth] * own[depth] + (1 - weights[depth]) * mixed[-1])
    return jnp.stack(mixed[::-1])


class CTS(DensityBonus):
    """Pseudo-counts from a context-tree model of each pixel."""

    name = "cts"

    scale: NonNegative = 0.01

    def init(self, key: Key) -> Trees:
        nodes = int(np.prod(self.frame_shape) * FIRST_NODE[-1])
        return Trees(jnp.zeros((nodes, LEVELS), jnp.int32), jnp.full(nodes, 0.5), jnp.int32(0))

    def path(self, frame: Array) -> Array:
        """The nodes that each pixel's context selects, as [depth, pixel]."""
        rows, columns, _ = frame.shape
        padded = jnp.pad(frame, ((4, 4), (4, 4), (0, 0)))
        contexts = [jnp.zeros(frame.size, jnp.int32)]
        for down, right in NEIGHBOURS if rows > 1 else IN_A_ROW:
            neighbour = padded[4 + down :][:rows, 4 + right :][:, :columns]
            contexts.append(contexts[-1] * LEVELS + neighbour.ravel())
        roots = int(FIRST_NODE[-1]) * jnp.arange(frame.size)
        return jnp.stack(contexts) + jnp.asarray(FIRST_NODE[:-1, None]) + roots

    def absorb(self, state: Trees, frame: Array) -> tuple[Trees, Array]:
        nodes, symbol = self.path(frame), frame.ravel()
        # The barrier puts the reads before the writes; XLA would otherwise copy the trees.
        counts, weights = add_barrier((state.counts[nodes], state.weights[nodes]))
        hit = symbol[:, None] == jnp.arange(LEVELS)
        seen = jnp.where(hit, counts, 0).sum(-1) + 1 / LEVELS
        total = counts.sum(axis=-1) + 1
        before = predictions(seen / total, weights)
        posterior, switch = weights * seen / total / before, 1 / (state.frames + 2)
        weights = (1 - switch) * posterior + switch * (1 - posterior)
        after = predictions((seen + 1) / (total + 1), weights)
        # The gain is summed from ratios: a difference of two log-probabilities would be noise.
        count = pseudo_count(jnp.log(after[0] / before[0]).sum(), jnp.log(after[0]).sum())
        counts = state.counts.at[nodes].set(counts + hit)
        state = Trees(counts, state.weights.at[nodes].set(weights), state.frames + 1)
        return state, (count + 0.01) ** -0.5
