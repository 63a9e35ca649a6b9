"""What the page says of the axes. tests/browser has what it does."""

from dataclasses import replace

import pytest
from report import pages
from report.pages import Unpacked, group, page_of, yes_or_no

import unbraid
from unbraid.axes.axis import DEFINED, ENVIRONMENT, TEXT, Axis, Value
from unbraid.axes.earlier.readers import StepReader

HEAP, SORT = yes_or_no(0, "heap"), yes_or_no(1, "sort", 0.5)


def texts(page, selector):
    return pages.texts(page.html, selector)


def many(count):
    """One response in 200 has a heap, and every other one sorts."""
    return [
        {"response": f"{n} " + "heap " * (n % 200 == 0) + "sort" * (n % 2)} for n in range(count)
    ]


@pytest.mark.parametrize(
    "axis",
    [
        HEAP,
        replace(HEAP, values=[replace(each, is_absence=False) for each in HEAP.values]),
        replace(HEAP, values=HEAP.values[::-1]),
        Axis("heap", [Value("no", 0.9, 5, ["a", "b"]), Value("yes", 0.1, 5, ["heap"])], DEFINED),
    ],
    ids=["recorded", "from an old folder", "first", "defined"],
)
def test_the_share_given_is_the_one_that_has_it(axis):
    page = page_of([axis])
    assert texts(page, ".axis .percent") == ["10%"]
    assert "10% of 10 have it" in page.summary and "90%" not in page.summary


def test_values_that_are_not_a_yes_and_a_no_are_named():
    values = [Value("loop", 0.6, 9, ["for"]), Value("formula", 0.002, 9, ["*"]), Value("no", 0.398)]
    page = page_of(
        [Axis("way", values, TEXT)], [{"response": "*" * (not n) + str(n)} for n in range(300)]
    )
    assert "0. way: loop >99% / formula <1% of 300\n" in page.summary
    named = page_of([HEAP], names={"default": {0: {"store": ["list", "queue"]}}})
    assert "0. store: queue 10% of 10\n" in named.summary


def test_finer_kinds_follow_their_parent_and_layout_comes_last():
    axes = [
        yes_or_no(0, "**", explained_by="layout"),
        yes_or_no(1, "sorry", opening_accuracy=0.99, decided_at=1),
        yes_or_no(2, "heap"),
        yes_or_no(3, "sorry, but", parent=1),
        yes_or_no(4, "orphan", parent=9),
    ]
    page = page_of(axes)
    assert texts(page, ".number") == ["1", "3", "2", "4", "0"]
    assert texts(page, ".finer .number") == ["3"] and texts(page, ".aside .number") == ["0"]
    assert "decided at once" in texts(page, '[data-view="axis/1"]')[0]
    assert page.summary.startswith("Found: 4 axes, and 1 more that the layout explains.\n  1. ")
    assert "\n    3. “sorry, but”" in page.summary


@pytest.mark.parametrize(
    ("score", "names", "title"),
    [(0.91, {}, "Uses a heap"), (0.55, {}, "“heap”"), (0.91, {"default": {0: "mine"}}, "mine")],
)
def test_a_written_name_has_its_score_and_leads_only_if_that_is_good(score, names, title):
    page = page_of([replace(HEAP, written_name="Uses a heap", name_score=score)], many(2), names)
    assert texts(page, ".title") == [title] and f"0. {title}" in page.summary
    (shown,) = texts(page, '[data-view="axis/0"]')
    assert "Uses a heap" in shown and str(score) in shown
    for text in (page.summary, Unpacked(page.html).data["axes"][0]["title"]):
        assert ("Uses a heap" in text) == (str(score) in text)


def test_where_nothing_is_found_it_says_what_was_looked_for():
    page = page_of({"default": group([], looked_for=["words", "tool calls"], pools_prompts=True)})
    assert page.summary.startswith("Nothing was found.\n")
    assert all("The search looked at words and tool calls." in each for each in page)
    assert all("harder to tell apart" in each for each in page)
    untried = page_of({"default": group([], was_searched=False)})
    assert not any("looked at" in each or "harder to tell" in each for each in untried)


def test_a_family_takes_the_place_of_its_best_member():
    page = page_of([yes_or_no(0, "sorry, but", parent=2), yes_or_no(1, "a"), yes_or_no(2, "sorry")])
    assert texts(page, ".number") == ["2", "0", "1"]


def test_a_kind_of_step_says_how_many_a_response_has():
    rows = [{"response": "heap " * count} for count in (0, 1, 2, 7)]
    reader = StepReader("", [], [], 0, False, usual_rate=0.125)
    page = page_of([replace(HEAP, unit="sentence", decided_at=3, reader=reader), SORT], rows)
    assert texts(page, ".axis .label") == ["in over 12% of sentences"]
    assert "75% of 4 have it in over 12% of sentences, 2.5 times per response\n" in page.summary
    assert texts(page, ".axis .subtitle") == ["2.5 such sentences in a response, on average"]


def test_the_payoff_is_that_of_having_it():
    rows = [
        {"prompt": f"p{p}", "response": f"{n} " + "cheat" * (n < 2), "score": float(n >= 2 + p % 2)}
        for p in range(11)
        for n in range(6)
    ]
    found = unbraid.discover(rows, scores="score", define={"cheats": "cheat"})
    assert "cheats: yes is right less often" in repr(found)
    (gain,) = texts(found._published.page, ".axis .behind")
    assert gain == "score: -88.6 points on 11 prompts"


def test_a_share_is_of_the_whole_table_less_the_responses_without_a_value():
    assert "0. “heap”: <1% of 400 have it" in page_of([HEAP], many(400)).summary
    labels = [True] * 6 + [False] * 9 + [None] * 45
    rows = [{"prompt": f"p{n % 10}", "response": str(n), "ok": e} for n, e in enumerate(labels)]
    found = unbraid.discover(
        rows, define={"a": "column:ok", "b": lambda _, text: labels[int(text)]}
    )
    assert repr(found).count(": 40% of 15 have it (45 more without a value)") == 2
    assert texts(found._published.page, ".axis :is(.percent, .of)") == ["40%", "6 of 15"] * 2
    figures = found.axes.filter(value=1).select("share", "responses", "without_value")
    assert figures.rows() == [(0.4, 15, 45)] * 2


@pytest.mark.parametrize("by", [None, "step"])
def test_a_definition_that_no_response_meets_is_pointed_out(by):
    rows = [{"prompt": f"p{n % 7}", "response": f"f(x) {n}", "step": n % 2} for n in range(28)]
    found = unbraid.discover(rows, by=by, define={"call": "f(x)", "ends": "7$", "no": lambda *_: 0})
    for said in (repr(found), " ".join(texts(found._published.page, ".caution"))):
        assert "call matches no response. “f(x)” is taken as a regular expression" in said
        assert "No response has no:" in said and "ends matches" not in said


def test_what_the_environment_said_is_set_aside():
    page = page_of([replace(HEAP, explained_by=ENVIRONMENT), SORT])
    assert page.summary.startswith("Found: 1 axis, and 1 more that the environment explains.")
    assert "a grader or a user said" in texts(page, '[data-view="axis/0"]')[0]


def test_the_first_screen_counts_the_best_axes_and_leads_to_each():
    page = page_of([HEAP, SORT, yes_or_no(2, "**", explained_by="layout")], many(400))
    assert texts(page, "#highlights li") == [
        "2 of 400 responses (<1%) have “heap”.",
        "200 of 400 responses (50%) have “sort”.",
    ]
    assert texts(page, '#highlights a[href="#axis/1"]') == texts(page, "#highlights li")[1:]


def test_an_earlier_releases_features_and_the_searchs_own_terms_are_not_shown():
    old = replace(yes_or_no(0, "stem: popl"), name="roughly a pop", is_approximate=True)
    old = replace(
        old, values=[replace(e, name=n) for e, n in zip(old.values, ("no", "yes"), strict=True)]
    )
    page = page_of([replace(old, strength=27.85, explained_by="wording")])
    shown = " ".join(texts(page, "main"))
    assert "a turn of phrase" in shown
    assert not any(each in shown for each in ("stem:", "27.85", "trength", "level", "(wording)"))
