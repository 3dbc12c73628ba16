"""Users' own classes, named as `mine.py:Mine` or `package.module:Mine`."""

import functools
import hashlib
import importlib.util
import inspect
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from explorax.errors import ExploraxError, unknown
from explorax.files import expanded

OURS = ("explorax", "explorax_envs", "gymnax", "builtins", "typing")

_typed_as: dict[type, str] = {}
_texts: dict[str, str] = {}


def load_class(reference: str) -> Any:
    """Runs the user's code. Imports may come from beside the file, or the working directory."""
    source, _, name = reference.rpartition(":")
    path = expanded(source) if source.endswith(".py") else None
    if path and not path.is_file():
        raise ExploraxError(f"no such file: {source}")
    if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = _executed(path, path.read_bytes()) if path else importlib.import_module(source)
    except Exception as error:
        raise ExploraxError(f"cannot load {source}: {described(error)}") from error
    classes = {key: cls for key, cls in vars(module).items() if inspect.isclass(cls)}
    if name not in classes:
        own = [key for key, cls in classes.items() if cls.__module__ == module.__name__]
        raise unknown(f"class in {source}", name, own)
    _typed_as[classes[name]] = reference
    return classes[name]


@functools.cache
def _executed(path: Path, source: bytes) -> types.ModuleType:
    """From the text itself: cached bytecode can outlive an edit made within the same second."""
    module = types.ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path) + source).hexdigest()[:8]}")
    module.__file__ = str(path)
    _texts[module.__name__] = importlib.util.decode_source(source)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module


def described(error: BaseException) -> str:
    """One line, with the last place in the user's own code that the error passed through."""
    libraries = (sys.prefix, sys.base_prefix, str(Path(__file__).parent), "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{place}"


def reference(cls: type) -> str | None:
    """How to name a user's class on the command line; None if it cannot be."""
    importable = cls.__module__ != "__main__" and cls.__name__ == cls.__qualname__
    return _typed_as.get(cls, f"{cls.__module__}:{cls.__name__}" if importable else None)


def source_digest(component: Any) -> str | None:
    """A hash of the files that define a user's class, so that editing one outdates its results."""
    own = [c for c in type(component).__mro__ if c.__module__.split(".")[0] not in OURS]
    texts = "".join(dict.fromkeys(map(_source, own)))
    return hashlib.sha256(texts.encode()).hexdigest()[:16] if own else None


@functools.cache
def _source(cls: type) -> str:
    """As it was when first seen: a class in memory does not change with its file."""
    if cls.__module__ in _texts:
        return _texts[cls.__module__]
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if cls.__module__ != "__main__" and file:
        return importlib.util.decode_source(Path(file).read_bytes())
    # A script also holds the call to `run`, whose edits must not count.
    code = (getattr(member, "__code__", None) for member in vars(cls).values())
    return repr([(c.co_code, c.co_names, _constants(c)) for c in code if c])


def _constants(code: Any) -> list[Any]:
    return [(c.co_code, _constants(c)) if inspect.iscode(c) else c for c in code.co_consts]
