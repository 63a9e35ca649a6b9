"""What gives a response its true strategies, against which the found ones are scored."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from unbraid.errors import UserError
from unbraid.user_functions import failure, file_of, load_function

# From a prompt and a response to the names of its strategies.
Labeller = Callable[[str, str], list[str]]
# From pairs of those to each response's true choices, with the values that it has on each.
Choices = Callable[[Sequence[tuple[str, str]]], Sequence[Mapping[str, set[Any]]]]


def own_choices(name: str) -> Choices:
    """Each name that a user's labeller gives is a choice, between having it and not."""

    def choices(pairs: Sequence[tuple[str, str]]) -> list[dict[str, set[Any]]]:
        labels = [own_labeller(name)(*pair) for pair in pairs]
        names = sorted({each for label in labels for each in label})
        return [{each: {each in label} for each in names if label} for label in labels]

    return choices


@cache
def own_labeller(name: str) -> Labeller:
    """The user's function FILE.py:FUNCTION, with its results checked."""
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
