"""Whether a response gives the short answer that a table holds for it.

The answer may be an option's letter, a date, a time or words. `mathematics.py` handles formulas.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from dateutil import parser as dates

from unbraid.analysis.verifying.mathematics import Formula
from unbraid.analysis.verifying.statements import (
    Statement,
    after_thinking,
    sentences,
    statements,
    unhedged,
    without_latex_text,
)

GOLD_LETTER = re.compile(r"(?:[Oo]ption )?[(\[]?([A-J])[)\].:]?|\(([a-j])\)|([a-d])\)?")
GOLD_OPTION = re.compile(r"\(?([A-J])[):] ?\S.*|([A-J])\. (?![A-Z]\.)\S.*")
# "A" and "I" are words too, so a lower-case word must not follow them unless it gives a reason.
LETTER = re.compile(
    r"[(\[{'\"]*(?:([B-HJ])|([AI])(?! (?!because|since|as\b|is\b|and\b|or\b|which)[a-z])"
    r"|([a-j])(?=[).:]|$))(?![\w+#-]|'\w)"
)
ANOTHER_LETTER = re.compile(r"\)?\s*(?:,|/|&|and|or)\s*(?:or |and )?\(?([A-J])\)?(?:[.,]|\s*$)")
NAMED_LETTER = re.compile(
    r"(?i:option|choice|\bis|\bbe|it's|so|therefore,?|thus,?|hence,?) \(?([A-J])\)?"
    r"(?= is (?:the )?(?:correct|right|best|answer)|[.!:)]|\s*$)"
    r"|\(?\b([A-J])\)? is (?:the )?(?:correct|right|best|answer)"
    r"|\(([A-J])\)(?! is (?:wrong|inc|not))"
)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DAY = r"\d{1,2}(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|{MONTH} {DAY},? \d{{4}}"
    rf"|{DAY} (?:of )?{MONTH},? \d{{4}}",
    re.IGNORECASE,
)
TIME = re.compile(r"\b[012]?\d:[0-5]\d(?::[0-5]\d)?(?!\d)(?: ?[ap]\.?m\b\.?)?", re.IGNORECASE)
SYNONYMS = {"true": "yes", "false": "no"}
# Where a clause ends. A full stop after an initial or a short title does not end one.
CLAUSE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)\.(?:\s|$)|[,;:!](?:\s|$)|[\"”}]|\s[(\u2013\u2014-]"
    r"|\s(?:because|since|as|which|who|and|but|is|was|are|were|in|at|on|during|with)\s"
)
BEFORE_A_NAME = re.compile(r"\b(?:is|was|are|were|be|it's|called|named|in|by|to|at|on)\s+|[:,]\s+")


class RightAnswer(Protocol):
    """A right answer of one kind, such as a formula, which finds answers of that kind in a text."""

    @property
    def has_several_parts(self) -> bool: ...

    def stated(self, statement: Statement) -> Any:
        """Return the boxed or announced answer, or None if that is not of this kind."""

    def implied(self, text: str) -> Any:
        """Return the answer of a text that announces none, or None."""

    def equals(self, given: Any) -> bool: ...

    def written(self, given: Any) -> str: ...


def check_answer(
    golds: Sequence[str], replies: Sequence[str], finished: bool = True
) -> tuple[bool, str | None]:
    """Return whether the response gives one of the `golds`, and the answer that it gives, if any.

    `replies` are the response's turns, of which the last with an answer counts. A response that was
    cut off must have announced its answer: a number that it happened to end on does not count.
    """
    rights = list(map(_right_answer, golds))
    for text in map(after_thinking, reversed(replies)):
        found = [(right, _given(right, text, finished)) for right in rights]
        if found := [(right, given) for right, given in found if given is not None]:
            if any(right.equals(given) for right, given in found):
                # Every spelling of the right answer is one vote.
                own = _given(rights[0], rf"\boxed{{{_final_part(golds[0])}}}", True)
                return True, golds[0] if own is None else rights[0].written(own)
            return False, found[0][0].written(found[0][1])
    return False, None


def _right_answer(gold: str) -> RightAnswer:
    text = _final_part(gold)
    return Option.of(text) or Moment.of(text) or Formula.of(text) or Phrase.of(text)


def _final_part(gold: str) -> str:
    """Return a worked solution's answer: what follows `####` (GSM8K), or its last box (MATH)."""
    if "####" in gold:
        return gold.rpartition("####")[2].strip()
    marked = (each for each in statements(gold, joins_boxes=True) if each.is_alone)
    return next((each.text for each in marked), gold.strip())


def _given(right: RightAnswer, text: str, finished: bool) -> Any:
    """Return the text's last stated answer of the right kind, or else its implied one, or None."""
    for statement in statements(text, right.has_several_parts):
        given = right.stated(statement)
        if given is not None or statement.is_alone:
            return given
        if re.match(r"not\b", statement.text):
            text = text.replace(statement.text, "")
    return right.implied(text) if finished else None


@dataclass(frozen=True)
class Option:
    """A right answer that is the letter of an option."""

    letter: str
    has_several_parts = False

    @classmethod
    def of(cls, gold: str) -> "Option | None":
        text = without_latex_text(gold)
        match = GOLD_LETTER.fullmatch(text) or GOLD_OPTION.fullmatch(text)
        return cls(next(filter(None, match.groups())).upper()) if match else None

    def stated(self, statement: Statement) -> str | None:
        text = unhedged(without_latex_text(statement.text))
        if not (match := LETTER.match(text)):
            return self.implied(text) if statement.is_alone else None
        # A second letter is kept, so that naming two options counts as wrong.
        second = ANOTHER_LETTER.match(text, match.end())
        return next(filter(None, match.groups())).upper() + (f", {second[1]}" if second else "")

    def implied(self, text: str) -> str | None:
        """Return the letter that begins the text or its last line, or that is called right."""
        lines = [unhedged(without_latex_text(e)) for e in text.splitlines() if e.strip()]
        leading = [re.match(r"[(\[]?([A-J])(?:[)\].:](?:\s|$)|$)", line) for line in lines]
        if lines and leading[-1] and len(lines[-1]) <= 4:
            return leading[-1][1]
        # Several lines that begin with a letter only list the options.
        is_a_list = sum(map(bool, leading)) > 1
        prose = [line for line, has in zip(lines, leading, strict=True) if not (has and is_a_list)]
        named = NAMED_LETTER.findall("\n".join(prose))
        if lines and not is_a_list and (first := leading[0] or leading[-1]):
            return first[1]
        return next(filter(None, named[-1])) if named else None

    def equals(self, given: str) -> bool:
        return given == self.letter

    def written(self, given: str) -> str:
        return given


@dataclass(frozen=True)
class Moment:
    """A right answer that is a date or a time of day, in any of its spellings."""

    gold: str
    pattern: re.Pattern[str]
    has_several_parts = False

    @classmethod
    def of(cls, gold: str) -> "Moment | None":
        text = without_latex_text(gold)
        return next((cls(text, each) for each in (DATE, TIME) if each.fullmatch(text)), None)

    def stated(self, statement: Statement) -> str | None:
        match = self.pattern.search(without_latex_text(statement.text))
        return match[0] if match else None

    def implied(self, text: str) -> str | None:
        return next(reversed(self.pattern.findall(without_latex_text(text))), None)

    def equals(self, given: str) -> bool:
        both = [given, self.gold]
        if self.pattern is TIME and not all(re.search("[ap]", e, re.IGNORECASE) for e in both):
            # "3:30" is "3:30 pm" as well as "15:30" is.
            plain = {self.written(re.sub("[^0-9:]", "", each)) for each in both}
            return len(plain) == 1 or self.written(given) == self.written(self.gold)
        return self.written(given) == self.written(self.gold)

    def written(self, given: str) -> str:
        with suppress(ValueError, OverflowError):
            moment = dates.parse(given, default=datetime.min)
            return str(moment.date() if self.pattern is DATE else moment.time())
        return given


@dataclass(frozen=True)
class Phrase:
    """A right answer in words. Case, accents, punctuation and a leading article do not count."""

    words: str
    has_several_parts = False

    @classmethod
    def of(cls, gold: str) -> "Phrase":
        return cls(_normalised(gold))

    def stated(self, statement: Statement) -> str | None:
        """Return the right answer if the statement begins with it, or else its first clause."""
        text = unhedged(without_latex_text(statement.text))
        ends = [*(each.start() for each in CLAUSE_END.finditer(text)), len(text)]
        starts = [each for end in ends if (each := _normalised(text[:end]))]
        if self.words in starts:
            return self.words
        if statement.is_alone and not statement.is_boxed and self._is_affirmed_in(text):
            return self.words
        return starts[0] if starts else None

    def implied(self, text: str) -> str | None:
        """Look for the right answer in the first and last sentences, then take the last one's."""
        if not (parts := [text.strip().splitlines()[-1], *sentences(text)] if text.strip() else []):
            return None
        # A reply of yes or no comes first, and its reasons after it.
        for sentence in (parts[0], parts[-1], parts[1]):
            if self.stated(Statement(sentence)) == self.words or self._is_affirmed_in(sentence):
                return self.words
        return self.stated(Statement(parts[-1]))

    def equals(self, given: str) -> bool:
        return given == self.words

    def written(self, given: str) -> str:
        return given

    def _is_affirmed_in(self, sentence: str) -> bool:
        """Return whether the sentence affirms the answer: "It is Paris", not "It is not Paris"."""
        text = unhedged(without_latex_text(sentence))
        return any(
            self.stated(Statement(text[each.end() :])) == self.words
            and not re.search(r"\b(?:not|never|or)\b|n't", text[: each.start()])
            for each in BEFORE_A_NAME.finditer(text[:1000])
        )


def _normalised(text: str) -> str:
    letters = unicodedata.normalize("NFKD", without_latex_text(text).replace("&", " and "))
    letters = re.sub(r"[\u0300-\u036f'\u2019]|(?<=\b[a-zA-Z])\. ?(?=[a-zA-Z]\b)", "", letters)
    words = re.findall(r"[^\W_]+[+#]*", letters.casefold())
    if len(words) > 1 and words[0] in ("the", "a", "an"):
        del words[0]
    joined = " ".join(words) or text.strip()
    return SYNONYMS.get(joined, joined)
