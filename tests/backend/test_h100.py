"""Upper limits on what a step costs when it is compiled for an H100. These are not timings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SPEED_DIRECTORY = Path(__file__).parents[2] / "benchmarks" / "speed"
LIMITS = {
    ("q_learning", "riverswim"): (3, 0.5e6),
    ("ucbvi", "riverswim"): (3, 1.5e6),
    ("thompson", "linear_bandit"): (9, 3e6),
    ("dqn", "deep_sea"): (32, 0.6e9),
    ("ppo", "gymnax/CartPole-v1"): (25, 1e9),
    ("r2d2", "key_door"): (85, 2.6e9),
    ("go_explore", "key_door"): (53, 0.2e9),
}
"""The launches and the bytes of one step of 1,024 seeds."""
SCRIPT = """
import json, sys
from gpu_launches import count_explorax
print(json.dumps([count_explorax(*pair, 1024, {}) for pair in json.loads(sys.argv[1])]))
"""

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="XLA's GPU compiler needs Linux"),
    pytest.mark.xdist_group("h100"),
]


@pytest.fixture(scope="module")
def counts():
    """One process compiles them all, because the plugin must be loaded before JAX starts."""
    command = [sys.executable, "-c", SCRIPT, json.dumps(list(LIMITS))]
    output = subprocess.run(command, cwd=SPEED_DIRECTORY, stdout=subprocess.PIPE, check=True).stdout
    return dict(zip(LIMITS, json.loads(output.splitlines()[-1]), strict=True))


@pytest.mark.parametrize("pair", LIMITS, ids=lambda pair: pair[0])
def test_a_step_stays_within_its_limits(counts, pair):
    max_launches, max_bytes = LIMITS[pair]
    assert 0 < counts[pair]["launches_per_step"] <= max_launches
    assert 0 < counts[pair]["bytes_per_step"] <= max_bytes
    assert 0 < counts[pair]["host_syncs_per_step"] <= 0.05
    assert 0 < counts[pair]["compiled_memory_bytes"] <= counts[pair]["estimated_memory_bytes"]
