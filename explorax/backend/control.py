"""Control flow that stays cheap inside the compiled loop."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from explorax.backend.target import is_cpu_target
from explorax.core.component import Array, Key


def apply_if_true[T](predicate: Array, function: Callable[[T], T], operand: T) -> T:
    """Return `function(operand)` if `predicate` is true, and `operand` otherwise.

    Derive `predicate` from the step count. One that differs between seeds is correct too, but
    under vmap every seed then evaluates `function` at every call.
    """
    result: T = jax.lax.cond(predicate, function, lambda x: x, operand)
    return result


def apply_if_any[T](mask: Array, function: Callable[[T], T], operand: T, is_pure: bool) -> T:
    """Return `function(operand)`, where `function` changes only the elements that `mask` marks.

    The call is skipped if there are none, unless testing for that costs an accelerator a kernel.
    `is_pure` is False for a function that calls the host.
    """
    if mask.ndim and is_pure and not is_cpu_target():
        return function(operand)
    return apply_if_true(mask.any(), function, operand)


def repeat_with_keys[T](key: Key, count: int, function: Callable[[Key, T], T], operand: T) -> T:
    """Apply `function` `count` times, each time with a different key."""
    if count == 1:
        return function(key, operand)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count))
    result: T = jax.lax.scan(lambda x, subkey: (function(subkey, x), None), operand, keys)[0]
    return result


def sample_by_rejection(
    propose: Callable[[Array], Array], fallback: Array, max_attempts: int
) -> Array:
    """Return each element's first accepted proposal, or `fallback` if all were rejected.

    `propose` takes the attempt's number and returns NaN for the elements that it rejects. A CPU
    stops once every element is accepted. An accelerator makes all `max_attempts` in one kernel.
    """

    def attempt(number: Array, samples: Array) -> Array:
        return jnp.where(jnp.isnan(samples), propose(number), samples)

    samples = jnp.full_like(fallback, jnp.nan)
    if is_cpu_target():
        _, samples = jax.lax.while_loop(
            lambda loop: jnp.isnan(loop[1]).any() & (loop[0] < max_attempts),
            lambda loop: (loop[0] + 1, attempt(*loop)),
            (jnp.int32(0), samples),
        )
    else:
        for proposal in jax.vmap(propose)(jnp.arange(max_attempts)):
            samples = jnp.where(jnp.isnan(samples), proposal, samples)
    return jnp.where(jnp.isnan(samples), fallback, samples)
