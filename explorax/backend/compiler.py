"""XLA's options for each platform, and the call that compiles with them."""

import os
import threading
from typing import Any

import jax

CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # By default sums go to the YNNPACK library too, which is 20 times slower on short axes.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # The first pass would drop optimisation barriers before fusion, where they matter. The second
    # turns a small loop into one kernel, and fails if the loop holds a barrier.
    "xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting",
}
GPU_OPTIONS: dict[str, Any] = {
    "xla_gpu_graph_min_graph_size": 1,  # a loop body of a few kernels is one CUDA graph too
    # Merging products that share an operand keeps their biases and activations from fusing.
    "xla_gpu_dot_merger_threshold_mb": 0,
}


def count_cores() -> int:
    """Return the number of cores that this process may use."""
    get_affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    return len(get_affinity(0)) if get_affinity else os.cpu_count() or 1


_LAPACK_CALLERS = threading.Semaphore(max(1, count_cores() - 1))


def get_compiler_options(device: Any, is_multithreaded: bool = False) -> dict[str, Any]:
    """Return the options for `device`. `is_multithreaded` lets one CPU kernel use every core."""
    if device.platform == "cpu":
        return CPU_OPTIONS | {"xla_cpu_multi_thread_eigen": is_multithreaded}
    return GPU_OPTIONS if device.platform == "gpu" else {}


class Executable:
    """A compiled function that cannot deadlock in LAPACK.

    A batched factorisation blocks one of XLA's threads while it waits for the others. There is one
    per core, so such programs must never be running on all the cores at once.
    """

    def __init__(self, lowered: Any, options: dict[str, Any]) -> None:
        self.compiled = lowered.compile(options)
        self._calls_lapack = "lapack_" in lowered.as_text()

    def __call__(self, *args: Any) -> Any:
        if not self._calls_lapack:
            return self.compiled(*args)
        with _LAPACK_CALLERS:
            return jax.block_until_ready(self.compiled(*args))

    @property
    def memory_bytes(self) -> int:
        """The arguments, results and temporaries of one call, according to the compiler."""
        analysis = self.compiled.memory_analysis()
        return int(
            analysis.argument_size_in_bytes
            + analysis.output_size_in_bytes
            - analysis.alias_size_in_bytes
            + analysis.temp_size_in_bytes
        )


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)
