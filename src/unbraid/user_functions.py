"""Loads a user's function that is named as FILE.py:FUNCTION."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unbraid.errors import UserError, first_line

TAUGHT = "taught:"  # opens a definition that names the file of a taught axis


def is_a_function(text: str) -> bool:
    return bool(re.fullmatch(r".+\.py:\w+", text))


def names_a_file(definition: str) -> bool:
    return is_a_function(definition) or definition.startswith(TAUGHT)


def file_of(name: str) -> Path:
    """Return the file in FILE.py:FUNCTION, or in taught:FILE."""
    if name.startswith(TAUGHT):
        return Path(name.removeprefix(TAUGHT))
    return Path(name.rpartition(":")[0])


def load_function(name: str, role: str) -> Callable[..., Any]:
    file, function_name = file_of(name), name.rpartition(":")[2]
    spec = importlib.util.spec_from_file_location(f"unbraid_{role}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent.absolute()))  # so that it can import the files beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise UserError(f"The {role} does not load: {failure(error, file)}. Fix it.") from error
    function: Callable[..., Any] | None = getattr(module, function_name, None)
    if not callable(function):
        raise UserError(f"{file} has no function {function_name!r}. Name one that it defines.")
    return function


def failure(error: BaseException, file: Path) -> str:
    """Describe an error in one line, with the line of the user's file at which it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == file.name]
    where = f"{file}, line {lines[-1]}" if lines else str(file)
    return f"{type(error).__name__}: {first_line(error)} ({where})"
