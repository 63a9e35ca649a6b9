"""Choices in a response that have nothing to do with its strategy."""

from collections.abc import Iterator, Sequence
from itertools import product

from unbraid.research.benchmark.family import SEPARATOR

OPENINGS = ["well, let me see", "ok, here is the plan", "good question, i can do it"]
ANSWER_WORDS = ["ans", "result"]
RESTATING = "we have"


def wordings(
    prompt: str, trace: str, separators: Sequence[str], buried: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield every way to write the trace, each with the choices that it made.

    A buried trace has a random opening and then the problem again, so its strategy shows late.
    """
    openings, words = (OPENINGS, ANSWER_WORDS) if buried else ([""], ANSWER_WORDS[:1])
    for separator, opening, word in product(separators, openings, words):
        steps = [opening, f"{RESTATING} {prompt.partition(':')[2]}"] if buried else []
        text = SEPARATOR.join([*steps, trace.replace("ans:", f"{word}:")])
        choices = {"opening": opening, "separator": separator, "answer word": word}
        yield text.replace(SEPARATOR, separator), choices
