"""Labellers, which give each response its true strategies for scoring the found ones against."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from unbraid.errors import UserError
from unbraid.user_functions import failure, file_of, load_function

# Takes a prompt and a response. Returns the names of the response's strategies.
Labeller = Callable[[str, str], list[str]]
# Takes (prompt, response) pairs. Returns each response's values on each true choice.
Choices = Callable[[Sequence[tuple[str, str]]], Sequence[Mapping[str, set[Any]]]]


def own_choices(name: str) -> Choices:
    """Treat each name that the user's labeller gives as a yes-or-no choice."""

    def choices(pairs: Sequence[tuple[str, str]]) -> list[dict[str, set[Any]]]:
        labels = [own_labeller(name)(*pair) for pair in pairs]
        names = sorted({each for label in labels for each in label})
        return [{each: {each in label} for each in names if label} for label in labels]

    return choices


@cache
def own_labeller(name: str) -> Labeller:
    """Load the user's FILE.py:FUNCTION, wrapped so that its results are checked."""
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
