"""Where blocks run, how wide they are, and the record of both."""

import functools
import platform
import re
import subprocess
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import platformdirs
import psutil
from jax.experimental.compilation_cache import compilation_cache

from explorax.backend.compiler import count_cores
from explorax.backend.target import get_platform
from explorax.engine.program import Program

LIBRARIES = ("explorax", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy")
USABLE_MEMORY = 0.8
GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def on_cpu() -> bool:
    return get_platform(jax.local_devices()[0]) == "cpu"


def workers() -> list[Any]:
    """A device for each host thread.

    Threads that call into one CPU device run on separate cores, and share its executables.
    """
    devices = jax.local_devices()
    if not on_cpu():
        return list(devices)
    return [devices[core % len(devices)] for core in range(count_cores())]


def memory() -> int:
    """Bytes that one block may use."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return int(USABLE_MEMORY * limit) if limit else host_memory()


def host_memory() -> int:
    """What is free, or less under a cap from `ulimit -v`, a container or a job scheduler."""
    room = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        used, cap = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)[0]
        room += [cap - used.vms] * (cap != psutil.RLIM_INFINITY)
        room += [cap - used.rss for cap in _group_caps()]
    return int(USABLE_MEMORY * max(min(room), 0))


def _group_caps() -> Iterator[int]:
    """Of this process's control group and those above it, in either version."""
    own = OWN_GROUPS.read_text() if OWN_GROUPS.exists() else ""
    for kind, group in re.findall(r"^\d+:(|memory):/(.*)", own, re.MULTILINE):
        for folder in (Path(group), *Path(group).parents):
            path = GROUPS / kind / folder / ("memory.limit_in_bytes" if kind else "memory.max")
            if path.exists() and (text := path.read_text().strip()).isdigit():
                yield int(text)


def block_width(program: Program, lanes: int) -> int:
    """On an accelerator, the lanes shared evenly among the fewest rounds that fit memory."""
    if on_cpu() or not program.loop.task.batchable:
        return program.cpu_width
    share = -(-lanes // len(workers()))
    widest = (memory() - program.estimate_memory(0)) // program.peak_bytes
    rounds = -(-share // max(1, widest))
    return -(-share // rounds)


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has chosen a cache of their own."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        compilation_cache.set_cache_dir(str(platformdirs.user_cache_path("explorax") / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        compilation_cache.reset_cache()


@functools.cache
def provenance(device: Any) -> dict[str, Any]:
    return {
        "device": _processor() if device.platform == "cpu" else device.device_kind,
        "platform": device.platform,
        "commit": _commit(),
        "libraries": {name: metadata.version(name) for name in LIBRARIES},
    }


def describe_devices() -> str:
    """Return what runs the blocks, such as "2 x NVIDIA H100 80GB HBM3"."""
    devices = workers()
    if devices[0].platform == "cpu":
        return f"{count_cores()} CPU core(s): {_processor()}"
    return f"{len(devices)} x {devices[0].device_kind}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    match = re.search(r"cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: (.*)", text)
    return f"{match[3]} (family {match[1]}, model {match[2]})" if match else platform.machine()


def _commit() -> str | None:
    """Of the checkout that explorax runs from, if it does."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None
