"""A name that can be read without examples: a typical sentence or line, in quotes."""

import re
from collections.abc import Sequence

LONGEST_NAME = 72  # characters
ENOUGH_WORDS = 8  # a longer sentence makes no better name


def typical(sentences: Sequence[str]) -> str:
    """The one whose words most of the others share. One that fits whole is preferred."""
    sets = [set(re.findall(r"\w+|\S", each[: 4 * LONGEST_NAME].lower())) for each in sentences]

    def score(n: int) -> float:
        shared = sum(len(sets[n] & other) / max(1, len(sets[n] | other)) for other in sets)
        fits = min(1, LONGEST_NAME / max(1, len(sentences[n])))
        return shared * min(len(sets[n]), ENOUGH_WORDS) * fits

    return sentences[max(range(len(sentences)), key=score)]


def quoted(text: str) -> str:
    return f"“{shortened(' '.join(text.split()), LONGEST_NAME)}”"


def shortened(text: str, most: int) -> str:
    """At most `most` characters, cut after a whole word if there is one near."""
    if len(text) <= most:
        return text
    end = text.rfind(" ", most // 2, most - 1)
    return f"{text[: end if end > 0 else most - 2]} …"
