"""Whether the levels of a column have an order, and which.

A wrong order reverses a trend. So levels get an order only if every plausible reading of their
labels (as numbers, versions or dates) gives the same one.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import pairwise
from typing import Any, NamedTuple

Label = str | int | float
Reading = Callable[[str], Any]  # from a label to its key for sorting

DIGITS = re.compile(r"\d+")
DECIMAL = re.compile(r"(?:(?<![^_= ])-)?\d+(?:\.\d+)?(?:e[-+]?\d+(?![a-z\d]))?", re.IGNORECASE)
DAY = re.compile(r"(?<![\d.])(\d{1,4})([./_-])(\d{1,2})\2(\d{4}|\d{1,2})(?!\d)")
MONTH = re.compile(r"(?<![\d.])(0[1-9]|1[0-2])[./-]((?:19|20)\d\d)(?![\d.])")
WITH_A_MONTH = ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%b %Y", "%B %Y"]
# Only a version is written as v2.1 or 2.1.3.
MARKED_VERSION = re.compile(r"(?<![a-z])v\d|\d\.\d+\.\d", re.IGNORECASE)
# Words in a column's name or its labels. The first kind count time, and the second only name.
OF_TIME = {"step", "epoch", "iter", "iteration", "checkpoint", "ckpt", "update", "episode", "batch"}
OF_TIME |= {"round", "stage", "token", "date", "time", "timestamp", "day", "week", "month", "year"}
OF_VERSIONS = {"v", "version", "release"}
OF_NAMES = {"run", "seed", "trial", "replica", "fold", "shard", "worker", "id", "model", "policy"}
OF_NAMES |= {"agent", "arm", "variant", "experiment", "exp", "config", "job", "task"}


class Order(NamedTuple):
    labels: list[Label]  # sorted if they have an order, and else as they came
    is_ordered: bool = False
    is_time: bool = False  # later levels come of earlier ones, as steps of training do
    is_in_doubt: bool = False  # the labels can be ordered in several ways


def order_of(column: str, labels: list[Label]) -> Order:
    """`labels` are distinct, and either all numbers or all texts."""
    words = _words_in(f"{column} {labels[0]}")
    is_time = bool(words & (OF_TIME | OF_VERSIONS))
    texts = [each for each in labels if isinstance(each, str)]
    for form in WITH_A_MONTH if texts else ():
        with suppress(ValueError):
            days = {each: datetime.strptime(each, form) for each in texts}
            return Order([*sorted(texts, key=days.__getitem__)], True, True)
    dates = list(_as_dates(texts)) if texts else []
    if len(set(map(_without_numbers, texts))) > 1:
        return Order(labels)
    is_a_flag = set(labels) == {0, 1}
    if not (is_time or dates) and (is_a_flag or words & OF_NAMES):
        return Order(labels)
    if not texts:
        return Order(sorted(labels), True, is_time)
    orders = [sorted(texts, key=each) for each in dates or _as_numbers(texts, words)]
    if not orders or any(each != orders[0] for each in orders):
        return Order(labels, is_in_doubt=True)
    return Order(list(orders[0]), True, is_time or bool(dates))


def are_no_plain_numbers(column: str, texts: Sequence[str]) -> bool:
    """Whether texts that look like decimals may be versions, or dates such as 01.2026."""
    if not all(re.fullmatch(r"\d+\.\d+", each) for each in texts):
        return False
    decimals = [each.partition(".")[2] for each in texts]
    has_a_ten = any(re.fullmatch(r"[1-9]\d*0", e) for e in decimals) and 1 in map(len, decimals)
    are_dates = any(re.match(r"0\d", each) for each in texts) or all(map(MONTH.match, texts))
    return has_a_ten or are_dates or bool(_words_in(column) & OF_VERSIONS)


def _without_numbers(text: str) -> str:
    return re.sub(r"0(?:\.0)*(?:\s?[AaPp][Mm]\b)?", "0", DECIMAL.sub("0", text))


def _words_in(text: str) -> set[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {each.lower().removesuffix("s") for each in words}


def _as_dates(texts: Sequence[str]) -> Iterator[Reading]:
    """The readings under which all the texts are dates."""
    with suppress(ValueError, TypeError):  # which times with and without a zone give
        if all(re.match(r"\d{4}-", each) for each in texts):
            sorted(map(datetime.fromisoformat, texts))
            yield datetime.fromisoformat
            return
    if all(map(DAY.search, texts)):
        _, mark, _, _ = DAY.findall(texts[0])[0]
        fields = [re.split(r"\D", found[0]) for each in texts if (found := DAY.search(each))]
        has_years = all(4 in map(len, each) for each in fields)
        if mark == "." and not has_years and any(1 in map(len, each) for each in fields):
            return  # 1.9.12 is a version
        # Nobody writes the month first with dots.
        for places in ["ymd", "dmy", *["mdy"] * (mark != ".")]:
            with suppress(ValueError):
                yield {each: _day_in(each, places) for each in texts}.__getitem__
    elif all(map(MONTH.search, texts)):
        yield lambda text: (MONTH.findall(text)[0][::-1], _whole_numbers(text))


def _day_in(text: str, places: str) -> tuple[date, list[int]]:
    """The date whose year, month and day come in the order of `places`, and any time after it."""
    (first, _, second, third), *_ = DAY.findall(text)
    own = dict(zip(places, (first, second, third), strict=True))
    if len(own["y"]) not in (2, 4):
        raise ValueError(text)
    time = _whole_numbers(DAY.split(text, maxsplit=1)[-1])
    if time and (half := re.search(r"\d\s?([ap])m\b", text.lower())):
        time[0] = time[0] % 12 + 12 * (half[1] == "p")
    return date(int(own["y"]) or 2000, int(own["m"]), int(own["d"])), time


def _as_numbers(texts: Sequence[str], words: set[str]) -> list[Reading]:
    """The plausible readings of texts that differ only in their numbers."""
    if words & OF_VERSIONS or any(map(MARKED_VERSION.search, texts)):
        return [_whole_numbers]
    if any(re.fullmatch(r"0\d\.\d+", each) for each in texts):
        return []  # a day and a month, with no year
    keys = sorted(map(_decimals, texts))
    varying = [n for n, each in enumerate(zip(*keys, strict=False)) if len(set(each)) > 1]
    # In epoch2_step10 the first number leads. In run2_step10, the two may count unrelated things.
    lead = _words_in(DECIMAL.split(texts[0])[varying[0]]) if varying else set()
    rise_together = all(a[n] <= b[n] for a, b in pairwise(keys) for n in varying)
    if len(set(map(tuple, keys))) < len(keys) or not (rise_together or lead & OF_TIME):
        return []
    is_a_quantity = "epoch" in words or not all(re.search(r"\d\.\d+(?!\w)", e) for e in texts)
    return [_decimals] if is_a_quantity else [_decimals, _whole_numbers]


def _decimals(text: str) -> list[float]:
    return list(map(float, DECIMAL.findall(text)))


def _whole_numbers(text: str) -> list[int]:
    return list(map(int, DIGITS.findall(text)))
