"""Paths as users type them, and files that are written whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from explorax.errors import ExploraxError

UNFINISHED = f".*.{'[0-9a-f]' * 32}.partial"
"""What a kill in the middle of a write leaves behind."""


def expanded(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, this takes a name such as `~old` that is nobody's home."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def write_atomically(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("wb")
        try:
            with file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ExploraxError(f"cannot write {path}: {error.strerror}") from None
