"""What gives a response its strategies: the benchmark's traces, or a function of the user's."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypedDict

from unbraid.benchmark import traces
from unbraid.errors import UserError, first_line

Labeller = Callable[[str, str], list[str]]


class Labelling(TypedDict):
    labeller: str | None  # FILE.py:FUNCTION
    separators: Sequence[str]
    buried: bool


def labeller_for(labelling: Labelling) -> Labeller:
    if labelling["labeller"]:
        return own_labeller(labelling["labeller"])
    return partial(traces.label, separators=labelling["separators"], buried=labelling["buried"])


def labeller_file(name: str) -> Path:
    return Path(name.rpartition(":")[0])


@cache
def own_labeller(name: str) -> Labeller:
    file, function_name = labeller_file(name), name.rpartition(":")[2]
    spec = importlib.util.spec_from_file_location("unbraid_labeller", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.parent))  # for its neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise UserError(f"The labeller does not load: {_failure(error, file)}. Fix it.") from error
    function = getattr(module, function_name, None)
    if not callable(function):
        raise UserError(f"{file} has no function {function_name!r}. Name one that it defines.")

    def label(prompt: str, response: str) -> list[str]:
        try:
            found: Any = function(prompt, response)
        except Exception as error:
            raise UserError(
                f"The labeller failed on the response {response[:80]!r} to {prompt[:80]!r}: "
                f"{_failure(error, file)}. It must take any (prompt, response)."
            ) from error
        names = [] if found is None else [found] if isinstance(found, str) else found
        is_collection = isinstance(names, set | frozenset | list | tuple)
        if not is_collection or not all(isinstance(each, str) for each in names):
            raise UserError(f"The labeller returned {found!r}. Return a set of strategy names.")
        return sorted(set(filter(None, names)))

    return label


def _failure(error: Exception, file: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == file.name]
    where = f"{file}, line {lines[-1]}" if lines else str(file)
    return f"{type(error).__name__}: {first_line(error)} ({where})"
