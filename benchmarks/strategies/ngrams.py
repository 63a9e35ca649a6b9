"""Cut a text into the 1- and 2-grams that the ceiling and NMF count."""

import re
from itertools import pairwise

_DIGITS = re.compile(r"\d+")
_TOKEN = re.compile(r"\w+|\S")
START = "^"


def words_and_signs(text: str) -> list[str]:
    """Return the lower-case words and signs, and their pairs.

    All numbers look alike, and a mark before the text tells its first word from later uses.
    """
    tokens = [START, *_TOKEN.findall(_DIGITS.sub("0", text.lower()))]
    return [*tokens, *map(" ".join, pairwise(tokens))]
