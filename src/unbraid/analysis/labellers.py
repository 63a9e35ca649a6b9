"""What gives a response its strategies: the benchmark's traces, or a function of the user's."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypedDict

from unbraid.errors import UserError
from unbraid.research.benchmark import traces
from unbraid.user_functions import failure, file_of, load_function

Labeller = Callable[[str, str], list[str]]


class Labelling(TypedDict):
    labeller: str | None  # FILE.py:FUNCTION
    separators: Sequence[str]
    buried: bool


def labeller_for(labelling: Labelling) -> Labeller:
    if labelling["labeller"]:
        return own_labeller(labelling["labeller"])
    return partial(traces.label, separators=labelling["separators"], buried=labelling["buried"])


@cache
def own_labeller(name: str) -> Labeller:
    function = load_function(name, "labeller")

    def label(prompt: str, response: str) -> list[str]:
        try:
            found: Any = function(prompt, response)
        except Exception as error:
            raise UserError(
                f"The labeller failed on the response {response[:80]!r} to {prompt[:80]!r}: "
                f"{failure(error, file_of(name))}. It must take any (prompt, response)."
            ) from error
        names = [] if found is None else [found] if isinstance(found, str) else found
        is_collection = isinstance(names, set | frozenset | list | tuple)
        if not is_collection or not all(isinstance(each, str) for each in names):
            raise UserError(f"The labeller returned {found!r}. Return a set of strategy names.")
        return sorted(set(filter(None, names)))

    return label
