"""The platform that code is being traced for, which need not be the one that runs it."""

import contextlib
import os
from typing import Any, cast

import jax

from explorax.errors import ExploraxError

PLATFORMS = ("cpu", "gpu", "tpu")
_PLATFORM: Any = jax.make_user_context("cpu")  # part of the key of JAX's tracing caches


def get_platform(device: Any) -> str:
    """Return the platform whose form of a program `device` runs.

    The variable EXPLORAX_PLATFORM overrides it, to run an accelerator's form on a CPU.
    """
    platform = os.environ.get("EXPLORAX_PLATFORM") or str(device.platform)
    if platform not in (device.platform, *PLATFORMS):
        raise ExploraxError(f"EXPLORAX_PLATFORM must be cpu, gpu or tpu, not {platform!r}")
    return platform


def use_platform(platform: str) -> contextlib.AbstractContextManager[None]:
    """Trace for `platform` ("cpu", "gpu" or "tpu") in this thread, inside a `with` statement."""
    return cast(contextlib.AbstractContextManager[None], _PLATFORM(platform))


def is_cpu_target() -> bool:
    return bool(_PLATFORM.value == "cpu")


def materialize[T](value: T) -> T:
    """Compute `value` once. XLA's CPU back end would repeat it in every kernel that reads it.

    On an accelerator the barrier would cost a kernel launch, so it is left out.
    """
    return add_barrier(value) if is_cpu_target() else value


def add_barrier[T](value: T) -> T:
    """Compute `value` before what uses it, on every platform.

    XLA copies a table that a fused kernel would read after its update. A barrier prevents that.
    """
    return cast(T, jax.lax.optimization_barrier(value))
