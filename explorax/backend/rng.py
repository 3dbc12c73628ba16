"""Keys whose streams equal `jax.random`'s bit for bit, and cost less.

On CPU, JAX lowers Threefry to a loop that fuses with nothing, and it dominates a tabular step.
Here the same cipher (Salmon et al. 2011) is straight-line arithmetic. The keys are ordinary
typed keys, so agents and tasks keep calling `jax.random`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from explorax.backend.target import is_cpu_target

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
PARITY = np.uint32(0x1BD11BDA)


@jax.jit
def _encrypt(key: jax.Array, counter: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Threefry-2x32 with 20 rounds, of the block (0, counter)."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ PARITY)
    high, low = jnp.broadcast_to(schedule[0], counter.shape), counter + schedule[1]
    for group in range(1, 6):
        for rotation in ROTATIONS[(group - 1) % 2]:
            high += low
            low = (low << rotation | low >> (32 - rotation)) ^ high
        high += schedule[group % 3]
        low += schedule[(group + 1) % 3] + np.uint32(group)
    return high, low


def _counters(shape: Any) -> jax.Array:
    return jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape)


def _fold_in(key: jax.Array, data: Any) -> jax.Array:
    words = _encrypt(key, jnp.asarray(data, np.uint32))
    # A kernel has one output. As two halves of one number, both words cost one run of the cipher.
    both = jax.lax.complex(*(jax.lax.bitcast_convert_type(word, np.float32) for word in words))
    both = jax.lax.optimization_barrier(both)
    return jax.lax.bitcast_convert_type(jnp.stack([both.real, both.imag], axis=-1), np.uint32)


def _bits(key: jax.Array, width: int, shape: Any) -> jax.Array:
    high, low = _encrypt(key, _counters((math.prod(shape),)))
    words = high.astype(np.uint64) << 32 | low.astype(np.uint64) if width == 64 else high ^ low
    # Without the barrier, XLA repeats the cipher inside every kernel that reads these bits.
    bits: jax.Array = jax.lax.optimization_barrier(words.astype(f"uint{width}"))
    return bits.reshape(shape)


_INLINE: Any = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([np.uint32(0), seed.astype(np.uint32)]),
    split=lambda key, shape: _fold_in(key, _counters(shape)),
    random_bits=_bits,
    fold_in=_fold_in,
    name="inline_threefry",
    tag="inline_fry",
)


def make_key(seed: jax.Array | int) -> jax.Array:
    """An accelerator gets JAX's implementation, which is straight-line code there already.

    Ours passes key bits through floats, which a TPU may flush to zero.
    """
    return jax.random.key(seed, impl=_INLINE if is_cpu_target() else "threefry2x32")
