"""A GIF of one episode, played by one seed after its training."""

import io
import os
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from explorax.backend.target import get_platform, use_platform
from explorax.engine import hardware
from explorax.engine.batch_state import BatchState
from explorax.engine.block import Block, Piece
from explorax.errors import ExploraxError
from explorax.experiment.definition import Experiment
from explorax.experiment.plan import Request
from explorax.files import write_atomically
from explorax_envs import Task

PIXELS, FILM_SECONDS, SHORTEST_FRAME, LONGEST_FRAME = 400, 10, 0.02, 0.25


def film(experiment: Experiment, path: Path, exploring: bool) -> None:
    """Results hold no weights, so the seed is trained again, by the program that `run` uses."""
    cells = Request([experiment]).cells
    if len(cells) > 1:
        raise ExploraxError(f"render takes one agent, task and setting, not {len(cells)}")
    if type(cells[0].task).render is Task.render:
        raise ExploraxError(f"{cells[0].task.title} has no picture to render")
    if path.suffix.lower() != ".gif":
        raise ExploraxError(f"{path} should end in .gif")
    if path.exists():
        raise ExploraxError(f"{path} already exists")
    if not os.access(next(folder for folder in path.parents if folder.exists()), os.W_OK):
        raise ExploraxError(f"cannot write {path}: the folder is read-only")
    cell, program = cells[0], cells[0].program
    if program.film_bytes > hardware.memory():
        raise ExploraxError(f"a film of {cell.task.title} at this size would not fit the memory")
    hardware.use_compilation_cache()
    block = Block(
        program,
        hardware.block_width(program, 1),
        (Piece(cell.id, cell.agent, cell.task, cell.seeds),),
    )
    agents, seeds = block.per_lane()
    state = BatchState(program, device := jax.local_devices()[0], block.width, agents)
    state.initialize(seeds, np.int32(0))
    while not state.is_finished:  # in chunks, so that Ctrl-C is heard
        state.advance(program.points[0])
    agent, lane = jax.tree.map(lambda x: x[0], (agents, state.lanes))
    with use_platform(get_platform(device)):
        frames, shown = jax.jit(program.loop.film, static_argnums=2)(agent, lane, exploring)
    write_atomically(path, _gif(np.asarray(frames)[np.asarray(shown)]))


def _gif(frames: np.ndarray) -> bytes:
    rows, columns = frames.shape[1:3]
    zoom = max(1, PIXELS // max(rows, columns))
    images = [
        Image.fromarray(frame).resize((zoom * columns, zoom * rows), Image.Resampling.NEAREST)
        for frame in (255 * frames).astype(np.uint8)
    ]
    seconds = min(max(FILM_SECONDS / len(images), SHORTEST_FRAME), LONGEST_FRAME)
    gif = io.BytesIO()
    images[0].save(
        gif, "GIF", save_all=True, append_images=images[1:], duration=1000 * seconds, loop=0
    )
    return gif.getvalue()
