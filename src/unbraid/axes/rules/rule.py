"""Defines a rule, with its name and its regular expression."""

from collections.abc import Sequence
from typing import NamedTuple

from unbraid.axes.rules.phrases import pattern_of, phrase_in_words, split_opening

# A term is a phrase, or a fact that is stored as `fact:SOURCE:its name`. No phrase begins so,
# since a phrase has spaces around its signs.
FACT = "fact:"


class Rule(NamedTuple):
    """A text meets the rule if it has any of the `terms`, and lacks the term `less`."""

    terms: Sequence[str]
    less: str | None = None

    @property
    def name(self) -> str:
        # Openings come first, or "opening a sentence" would seem to hold for the terms before it.
        terms = sorted(self.terms, key=lambda term: not split_opening(term)[0])
        either = " or ".join(map(term_in_words, terms))
        return f"{either}, but not {term_in_words(self.less)}" if self.less else either

    @property
    def is_of_phrases(self) -> bool:
        return not any(map(is_a_fact, [*self.terms, self.less or ""]))


def regex_of(rule: Rule | None, earlier: Sequence[Rule] = ()) -> str | None:
    """Return a pattern for `re.search` of the texts that meet `rule` and no `earlier` rule.

    If any of the rules holds a fact, there is no such pattern, and the result is None.
    """
    if not all(each.is_of_phrases for each in [*earlier, *filter(None, [rule])]):
        return None
    if rule and not rule.less and not earlier:
        return f"(?i){pattern_of(rule.terms)}"
    lacks = "".join(f"(?!{_condition(each)})" for each in earlier)
    return rf"(?is)\A{lacks}{_condition(rule) if rule else ''}"


def _condition(rule: Rule) -> str:
    lacks = f"(?!.*?{pattern_of([rule.less])})" if rule.less else ""
    return f"{lacks}(?=.*?(?:{pattern_of(rule.terms)}))"


def is_a_fact(term: str) -> bool:
    return term.startswith(FACT)


def split_fact(term: str) -> tuple[str, str]:
    """Return the type under which the fact's source is stored, and the fact's name."""
    source, _, name = term.removeprefix(FACT).partition(":")
    return source, name


def term_in_words(term: str) -> str:
    return split_fact(term)[1] if is_a_fact(term) else phrase_in_words(term)
