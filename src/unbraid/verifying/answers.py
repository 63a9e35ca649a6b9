"""Short and numeric answers. math-verify does the mathematics."""

import re
from decimal import Decimal
from typing import Any

from math_verify import parse, verify

# What follows the last of these is the response's answer.
ANNOUNCED = re.compile(r"(?:\banswer\b(?:\s+is)?\s*[:=]?|####|\\boxed\{)\s*([^\n]*)", re.IGNORECASE)
# As Python and spreadsheets write small and large numbers. In a formula, e is Euler's.
SCIENTIFIC = re.compile(r"-?\d+(?:\.\d+)?[eE][+-]?\d{2,3}")
WORDS = re.compile(r"[^\W\d_]+(?:[\s'-]+[^\W\d_]+)*\.?")


def check_answer(answers: Any, response: str) -> tuple[bool, str | None]:
    """Whether it gives one of these answers, and the answer that it gives."""
    verdicts = [
        _check(str(e), response) for e in (answers if isinstance(answers, list) else [answers])
    ]
    return max(verdicts, key=lambda each: each[0])


def _check(answer: str, response: str) -> tuple[bool, str | None]:
    answer = answer.rpartition("####")[2].strip()  # as GSM8K writes it, after a worked solution
    if WORDS.fullmatch(answer):
        lines = ANNOUNCED.findall(response) or response.strip().splitlines() or [""]
        given = _plain(re.split(r"[.,;:!)}](?:\s|$)", lines[-1].strip(" *("))[0])
        # A single letter would end too many sentences by chance.
        ends_so = len(answer) > 1 and given.endswith(f" {_plain(answer)}")
        is_right = given == _plain(answer) or (ends_so and " not " not in f" {given}")
        return is_right, _plain(answer) if is_right else given or None
    if SCIENTIFIC.fullmatch(answer):
        answer = f"{Decimal(answer):f}"
    # Its own limits are alarms, and the process has one already.
    written = answer if "$" in answer or "\\boxed" in answer else f"${answer}$"
    expected, found = (parse(text, parsing_timeout=None) for text in (written, response))
    is_right = verify(expected, found, timeout_seconds=None)
    return bool(is_right), str(found[0]) if found else None


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", re.sub(r"\\text\w*", "", text).casefold()))
