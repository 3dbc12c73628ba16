"""Kills, full disks, permissions and caps on memory: nothing finished is lost."""

import errno
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import explorax
from explorax import ExploraxError, UnfinishedError
from explorax.engine import block, hardware
from explorax.engine.checkpoint import Checkpoint
from helpers import run

COMMAND = [sys.executable, "-m", "explorax"]
RIVER = {"agents": "q_learning", "tasks": "riverswim", "episodes": 10}
# Root is bound by permissions only once it gives these up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def files(folder):
    return {path: path.read_bytes() for path in folder.glob("cells/*/*.parquet")}


def refusal(*words, before=()):
    done = subprocess.run([*before, *COMMAND, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With two seeds finished."""
    monkeypatch.setattr(explorax.Results, "write_plots", lambda *_: [])
    run(**RIVER, seeds=2, out=tmp_path / "río [1]")
    return tmp_path / "río [1]"


@pytest.fixture
def checkpoint(folder, monkeypatch):
    """Of a third seed."""
    save = Checkpoint.save

    def save_and_stop(*args):
        save(*args)
        raise UnfinishedError

    with monkeypatch.context() as patched, pytest.raises(UnfinishedError):
        patched.setattr(Checkpoint, "save", save_and_stop)
        run(**RIVER, seeds=3, out=folder, checkpoint_every=0)
    return next(folder.glob("checkpoints/**/arrays.npz"))


def assert_it_carries_on(folder):
    finished = files(folder)
    pd.testing.assert_frame_equal(
        run(**RIVER, seeds=3, out=folder).seeds, run(**RIVER, seeds=3).seeds
    )
    assert finished.items() < files(folder).items()
    assert not [*folder.rglob("*.partial"), *folder.glob("checkpoints")]


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_full_disk(folder, checkpoints, monkeypatch, caplog):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched, pytest.raises(ExploraxError, match="No space left"):
        patched.setattr(*((np, "savez") if checkpoints else (os, "fsync")), full)
        patched.setattr(block, "CHUNK_SECONDS", 0)
        run(**RIVER, seeds=3, out=folder, checkpoint_every=0)
    assert "Traceback" not in caplog.text
    assert not [*folder.rglob("*.partial"), *folder.glob("checkpoints/*/*")]
    assert_it_carries_on(folder)


@pytest.mark.parametrize("length", [0, 2000])
def test_a_truncated_checkpoint(folder, checkpoint, length, caplog):
    os.truncate(checkpoint, length)
    assert_it_carries_on(folder)
    assert f"{checkpoint.parents[2]} is damaged" in caplog.text


def test_what_a_kill_left_half_written_is_cleared(folder):
    (next(folder.glob("cells/*")) / f".seeds.parquet.{'a' * 32}.partial").touch()
    assert_it_carries_on(folder)


@pytest.mark.slow
def test_files_and_folders_without_permission(folder, checkpoint):
    words = ["run", "q_learning", "riverswim", "--episodes", 10, "--seeds", 3, "--out", folder]
    for path in (checkpoint, next(iter(files(folder)))):
        path.chmod(0)
        assert "Permission denied" in refusal(*words, before=AS_A_USER)
        path.chmod(0o644)  # it was not taken for damaged, and deleted
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    for command in (words, ["report", folder], [*words[:-1], folder / "new"]):
        assert f"cannot write {folder}" in refusal(*command, before=AS_A_USER)
    subprocess.run([*AS_A_USER, *COMMAND, "report", folder, "--out", f"{folder}!"], check=True)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert_it_carries_on(folder)


def test_a_name_like_a_home_that_is_nobodys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ExploraxError, match="~old results holds no results"):
        explorax.load("~old results")


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_schedulers_cap_on_memory_is_respected(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:cpu:/other\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000\n")
    monkeypatch.setattr(hardware, "GROUPS", tmp_path)
    monkeypatch.setattr(hardware, "OWN_GROUPS", tmp_path / "own")
    with pytest.raises(ExploraxError, match=r"0\.0 MiB is free"):
        run(**RIVER, seeds=1)


def test_a_system_without_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "OWN_GROUPS", tmp_path / "absent")
    assert hardware.host_memory() > 0


@pytest.mark.slow
def test_a_shells_cap_on_memory_is_respected():
    words = ["run", "dqn", "chain", "--steps", "1e8", "--set", "dqn.replay_capacity=1e8"]
    assert "is free" in refusal(*words, before=["prlimit", f"--as={4 * 2**30}"])


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path):
    """The moments follow a start, so they fall among checkpoints, results and the report."""
    options = {"agents": "dqn", "tasks": "chain", "seeds": 24, "steps": 20_000}
    command = [*COMMAND, "run", "dqn", "chain", "--seeds", "24", "--steps", "20000"]
    command += ["--checkpoint-every", "0", "--out", tmp_path]
    moments, finished, kills = random.Random(0), {}, 0
    while True:
        began = time.time()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        watched = [tmp_path / "checkpoints", tmp_path / "seeds.csv"]
        while process.poll() is None and not any(changed(path, began) for path in watched):
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 1 + kills / 2))
        process.kill()
        assert b"Traceback" not in process.communicate()[1]
        assert finished.items() <= (finished := files(tmp_path)).items()
        assert not finished or len(explorax.load(tmp_path).seeds) == len(finished)
        if process.returncode != -signal.SIGKILL:
            break
        kills += 1
    assert (process.returncode, kills > 0) == (0, True)
    pd.testing.assert_frame_equal(explorax.load(tmp_path).curves, run(**options).curves)


def changed(path, since):
    try:
        return path.stat().st_mtime > since
    except FileNotFoundError:
        return False


@pytest.mark.xdist_group("signals")
def test_ctrl_c_and_kill_are_resumed_with_identical_results(tmp_path):
    command = [sys.executable, "-m", "explorax", "run", "q_learning", "riverswim"]
    command += ["--seeds", "3", "--steps", "4e5", "--out", str(tmp_path)]

    def checkpoints():
        found = tmp_path.glob("checkpoints/*/*")
        return {int(path.name) for path in found if path.name.isdigit()}

    for sent, code in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        before = checkpoints()
        process = subprocess.Popen([*command, "--checkpoint-every", "0"], stderr=subprocess.PIPE)
        while not checkpoints() - before:
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(sent)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == code
        assert max(checkpoints()) > max(before, default=0)  # it carried on, and did not restart
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "100% of the work" in finished.stderr
    assert not (tmp_path / "checkpoints").exists()
    resumed, whole = explorax.load(tmp_path), run("q_learning", "riverswim", seeds=3, steps=4e5)
    pd.testing.assert_frame_equal(resumed.seeds, whole.seeds, check_exact=True)
    pd.testing.assert_frame_equal(resumed.curves, whole.curves, check_exact=True)


def test_batched_factorisations_on_every_core_do_not_deadlock():
    script = """
import explorax, jax.numpy as jnp, jax.scipy.linalg as linalg

class Solver(explorax.Random):
    def init(self, key):
        return jnp.tile(jnp.eye(64), (2, 8, 1, 1))

    def update(self, key, state, step):
        return state.at[0].set(linalg.solve_triangular(state[1], state[0]))

explorax.run(Solver(), "riverswim", seeds=8, steps=1000)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
