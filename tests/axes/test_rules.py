"""An axis is its name: the rule, its regular expression, its spans and its counts all agree."""

import random
import re

import numpy as np
import polars as pl
import pytest
from planted import WORDS, planted

import unbraid
from unbraid.axes.features import Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.rules.naming import as_text, typical_line
from unbraid.axes.rules.rule import Rule
from unbraid.axes.search.terms import is_legible
from unbraid.axes.spans import values_in

PIECES = [
    "wait",
    "Wait",
    "waiting",
    "step",
    "12",
    "²",
    "é",
    "\u0301",
    "I\u2019m",
    "i'm",
    "等等",
    "\0",
]
PIECES += [
    " ",
    " ",
    " ",
    ". ",
    "\n",
    "。",
    "?",
    "\uff1f",
    "\x1c",
    "\u00a0",
    "_",
    "a.b",
    "wa\u0131t",
    "(",
    "\\",
]
RULES = [
    Rule(["wait", "i ' m"]),
    Rule(["<sentence> wait"], less="step 0"),
    Rule(["<response> step", "等 等", "?"]),
    Rule(["a . b", "( \\", "0"]),
]


def batch_of(*texts):
    return Batch(pl.DataFrame({"response": texts}), Vocabulary([], []))


@pytest.fixture(scope="module")
def texts():
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randrange(9))) for _ in range(3000)]


@pytest.mark.parametrize("rules", [*([each] for each in RULES), RULES[1:]], ids=range(5))
def test_the_regex_gives_exactly_the_responses_with_a_value(texts, rules):
    reader = RuleReader(rules)
    for value, has in enumerate(reader.read(batch_of(*texts)).T):
        assert has.any()
        assert [bool(re.search(reader.regex(value), each)) for each in texts] == (has > 0).tolist()


@pytest.mark.parametrize("rule", RULES, ids=range(4))
def test_every_response_with_a_rule_has_a_span_and_no_other_has(texts, rule):
    reader, batch = RuleReader([rule]), batch_of(*texts)
    values = values_in(reader.read(batch))
    spans = reader.spans(batch, values)[1]
    assert set(spans.row) == set(np.flatnonzero(values)) and (spans.start < spans.end).all()


def test_a_span_is_the_phrase_itself_in_either_engine():
    texts = ["So. Wait, wait.\n  wait", "Sé. Wait, wait.\n  wait"]
    spans = RuleReader([RULES[1]]).spans(batch_of(*texts), np.ones(2))[1]
    assert [texts[n][a:b] for n, a, b in zip(*spans, strict=True)] == ["Wait", "wait"] * 2


def test_a_step_counts_sentences_and_its_regex_gives_them():
    reader, text = StepRuleReader(RULES[1], 40), "Wait. So wait. Wait, step 2.\nwait more"
    spans = reader.spans(batch := batch_of(text, "Wait. A. B."), None)[1]
    assert reader.rates(batch).tolist() == [1 / 2, 1 / 3]
    assert reader.read(batch).argmax(1).tolist() == [1, 0]
    marked = [text[a:b] for n, a, b in zip(*spans, strict=True) if n == 0]
    assert marked == ["Wait.", "wait more"] and all(re.search(reader.regex(1), e) for e in marked)


def test_a_name_says_the_rule_and_a_typical_line_marks_it():
    assert RULES[1].name == "“wait” opening a sentence, but not “step N”"
    assert Rule(["i ' m", "fact:code_facts:sorts"]).name == "“i'm” or sorts"
    batch = batch_of("Good. Oh, I\u2019m sure that we wait here. Bye.", "Nothing.")
    line = typical_line(RULES[0].terms, batch, np.array([True, False]))
    assert as_text(line) == "Oh, «I\u2019m» sure that we «wait» here."


def test_signs_and_function_words_are_no_terms():
    junk = ["to", "i", "0", "'", "' s", "of the", "<response> to", "don", ", wait", "的", "等"]
    legible = ["?", "wait", "<sentence> but i", "i ' m not sure", "good job", "等 等"]
    assert is_legible(pl.Series(junk + legible), False).tolist() == [False] * 11 + [True] * 6


def test_the_published_regex_gives_what_was_counted_also_after_merging():
    found = unbraid.discover(planted())
    (three, *_) = found.axes.filter(pl.col("value") == 2, pl.col("explained_by").is_null())["axis"]
    for each in (found, found.named({three: {"way": ["a", "b", "a"]}})):
        assert each.axes["axis_name"].n_unique() == each.axes["axis"].n_unique() > 1
        for axis, value, regex, typical, is_absence in each.axes[
            "axis", "value", "regex", "typical", "is_absence"
        ].rows():
            own = each.assignments.filter(axis=axis)
            assert [bool(re.search(regex, e)) for e in own["response"]] == list(
                own["value"] == value
            )
            assert value == 0 and typical is None if is_absence else "«" in typical
    assert "«" in repr(found) and 'class="subtitle typical"' in found._published.page.html


def test_a_finer_kind_lies_within_its_parent():
    rng, rows = random.Random(0), []
    for n in range(600):
        depth = rng.randrange(3)
        lines = [f"{rng.choice(WORDS)} = {rng.choice(WORDS)}" for _ in range(rng.randint(2, 9))]
        lines += ["total = 0", "for row in rows:", "  total += row"] * (depth > 0)
        lines += ["  for cell in row:", "    seen = mark(cell, grid)"] * (depth > 1)
        rows.append({"prompt": f"Task {n // 6}", "response": "\n".join(lines)})
    found = unbraid.discover(rows, settings={"discover.most_axes": 2})
    inner = found.axes.filter(pl.col("axis_name").str.contains("loop in a loop"), value=1)
    (axis,), (parent,) = inner["axis"], inner["parent"]
    has, wider = (found.assignments.filter(axis=each)["value"] for each in (axis, parent))
    assert (has <= wider).all() and has.sum() < wider.sum()
