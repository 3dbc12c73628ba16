"""An H100 that can only be compiled for. Import this before anything that starts JAX's backends."""

import os
import sys
from pathlib import Path

import jax
from jax.experimental import topologies

COMPILER_DIRECTORY = Path(sys.prefix) / "cuda-compiler"  # the Makefile installs it
CONFIG = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 }
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
}
"""

sys.path.append(str(COMPILER_DIRECTORY))
os.environ["PATH"] = f"{COMPILER_DIRECTORY / 'nvidia/cu13/bin'}{os.pathsep}{os.environ['PATH']}"
os.environ["EXPLORAX_PLATFORM"] = "gpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_compilation_cache", False)
jax.devices()  # loads the plugin
TOPOLOGY = topologies.get_topology_desc("h100", "cuda", target_config=CONFIG, topology="1x1x1")
DEVICE = TOPOLOGY.devices[0]
