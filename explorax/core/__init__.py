"""The types that every other layer shares: agents, bonuses and transitions."""

import jax

# Each block then runs on the thread that calls it, and two cores are a fifth faster. It counts
# only before JAX's first array, and importing gymnax makes one, so this package is imported first.
jax.config.update("jax_cpu_enable_async_dispatch", False)
