import gc
import os
import sys
import tempfile
from pathlib import Path

import hypothesis
import pytest

# One compilation cache for the test run, its workers and its subprocesses; never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="explorax-tests-")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _cache.name)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process and returns its exit code, output and errors."""
    from explorax.cli import main

    def run(*args):
        monkeypatch.setattr("sys.argv", ["explorax", *map(str, args)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run


def maps():
    return Path("/proc/self/maps").read_text().count("\n") if sys.platform == "linux" else 0


@pytest.fixture(autouse=True)
def unload_executables(request):
    """Hundreds of slow tests would use up the memory maps that a process may have."""
    yield
    if request.node.get_closest_marker("slow") and maps() > 30_000:
        import jax  # only once the cache's folder is set

        jax.clear_caches()
        gc.collect()
