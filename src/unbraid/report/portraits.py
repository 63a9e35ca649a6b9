"""What each code's responses are like: how many, how long, and in which words."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

WORDS_SHOWN = 8
# In standard errors of the log odds. Some thousand words are tried, so a lower bar shows noise.
LEAST_Z = 2.5
# Words, runs of signs such as a code fence, and single characters of scripts without spaces.
WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+(?:'\w+)?|[^\w\s]{2,}")


@dataclass(frozen=True)
class Portrait:
    code: int
    name: str | None
    share: float
    mean_length: float  # in tokens
    finished: float
    words: list[str]


def portraits(
    rows: pl.DataFrame, shares: dict[int, float], names: dict[int, str | None]
) -> list[Portrait]:
    """`rows` are one group's responses, each with its `code`."""
    by_code = {each["code"][0]: each for each in rows.sort("code").partition_by("code")}
    counts = {
        code: Counter(word for text in each["response"] for word in set(WORD.findall(text)))
        for code, each in by_code.items()
    }
    overall = sum(counts.values(), Counter())
    return [
        Portrait(
            code,
            names.get(code),
            shares[code],
            float(each["response_ids"].list.len().to_numpy().mean()),
            float(each["finished"].to_numpy().mean()),
            _telling_words(counts[code], len(each), overall, len(rows)),
        )
        for code, each in by_code.items()
    ]


def _telling_words(own: Counter[str], size: int, overall: Counter[str], total: int) -> list[str]:
    """By the log odds ratio of a response's having the word, under this code and the others."""

    def z(word: str) -> float:
        others = overall[word] - own[word]
        a, b, c, d = (n + 0.5 for n in (own[word], size - own[word], others, total - size - others))
        return math.log(a * d / (b * c)) / math.sqrt(1 / a + 1 / b + 1 / c + 1 / d)

    ranked = sorted(own, key=lambda word: (-z(word), word)) if size < total else []
    return [word for word in ranked[:WORDS_SHOWN] if z(word) >= LEAST_Z]
