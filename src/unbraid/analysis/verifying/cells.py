"""Scores and right answers, as a table's cells hold them."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from unbraid.errors import UserError
from unbraid.reading.columns import unpacked

logger = logging.getLogger(__name__)
RIGHT = ["true", "t", "yes", "y", "pass", "passed", "correct", "right", "success", "✓", "✔", "✅"]
WRONG = ["false", "f", "no", "n", "fail", "failed", "incorrect", "wrong", "failure", "✗", "❌"]
FLAGS = dict.fromkeys(RIGHT, 1.0) | dict.fromkeys(WRONG, 0.0)
# Inspect's grades: correct, incorrect and partly correct. Its N, for no answer, is among the flags.
INSPECT = {"c": 1.0, "i": 0.0, "p": 0.5}
NULLS = {"", "nan", "none", "null", "na", "n/a", "#n/a", "<na>", "-"}
# A score or an answer may be an object, with its value under one of these keys.
SCORE_KEYS, ANSWER_KEYS = ("value", "score"), ("ground_truth", "answer", "target", "value", "text")
AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}%?")


class Sum(float):
    """A score that the table has as a list, with a number for each token or step."""


def unwrapped(cell: Any) -> Any:
    """Return the score inside a list, or inside an object such as {"value": 1}."""
    cell = unpacked(cell)
    if isinstance(cell, list) and len(cell) == 1:
        return unwrapped(cell[0])
    if isinstance(cell, list) and cell and all(type(each) in (int, float) for each in cell):
        return Sum(sum(cell))
    key = next((each for each in SCORE_KEYS if each in cell), "") if isinstance(cell, dict) else ""
    return unwrapped(cell[key]) if key else cell


def is_null(cell: Any) -> bool:
    return cell is None or cell == [] or str(cell).strip().lower() in NULLS


@dataclass(frozen=True)
class Notation:
    """How one column writes its scores, where a single cell could be read in two ways."""

    has_decimal_comma: bool = False
    has_grades: bool = False  # letter grades, among which C and F do not mean correct and false

    @classmethod
    def of(cls, name: str, cells: Iterable[Any]) -> "Notation":
        """Infer the notation from the `cells` of the column `name`, or refuse it as ambiguous."""
        texts, has_sums = set[str](), False
        for cell in cells:
            has_sums |= isinstance(cell, Sum)
            if isinstance(cell, str):
                texts.add(_compact(cell))
        if has_sums:
            logger.warning("A response's score under %r is the sum of its list of numbers.", name)
        doubtful = set(filter(AMBIGUOUS_COMMA.fullmatch, texts))
        has_comma = any(re.fullmatch(r"[-+]?[\d.]*,\d+%?", each) for each in texts - doubtful)
        has_point = any(re.fullmatch(r"[-+]?([\d,]*\.\d+|\d+(,\d{3}){2,})%?", e) for e in texts)
        if doubtful and not (has_comma or has_point):
            example = min(doubtful)
            raise UserError(
                f"The score {example!r} under {name!r} may be {example.replace(',', '')} or "
                f"{example.replace(',', '.')}. Save the column with a decimal point, and without "
                "commas."
            )
        return cls(has_comma, not texts.isdisjoint({"a", "b", "d"}))

    def number(self, cell: Any) -> float | None:
        """Return the score, or None if the cell holds none. `80%` and `8/10` are both 0.8."""
        text = _compact(cell)
        if text in FLAGS or text in INSPECT:
            return None if self.has_grades and len(text) == 1 else (FLAGS | INSPECT)[text]
        if self.has_decimal_comma and text.rfind(",") > text.rfind("."):
            text = text.replace(".", "").replace(",", ".")
        above, _, below = text.replace(",", "").replace("%", "/100").partition("/")
        try:
            number = float(above) / float(below or 1)
        except (ValueError, ZeroDivisionError):
            return None
        return number if math.isfinite(number) else None


def golds_in(cell: Any) -> list[str]:
    """Return a prompt's acceptable answers. The text `[1, 2]` is a single answer: an interval."""
    inner = unpacked(cell)
    if isinstance(inner, dict) and (inner is cell or not inner.keys().isdisjoint(ANSWER_KEYS)):
        keys = [each for each in ANSWER_KEYS if inner.get(each) is not None][:1]
        return golds_in([inner.get(key) for key in (*keys, "aliases")])
    if isinstance(inner, list) and (inner is cell or all(isinstance(e, str) for e in inner)):
        return [gold for each in inner for gold in golds_in(each)]
    is_missing = cell is None or str(cell).strip() in ("", "nan", "NaN")
    return [] if is_missing else [str(cell)]


def _compact(cell: Any) -> str:
    """Return the cell as lower-case text, with a plain minus sign and no space within a number."""
    text = unicodedata.normalize("NFKC", str(cell)).strip().lower().replace("\u2212", "-")
    text = re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)  # as spreadsheets show a loss
    return re.sub(r"\s+(?=%|\d{3}\b|/)|(?<=/)\s+", "", text)
