"""What the axes' page says and holds. tests/browser has what it does."""

import json
import random
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from report.pages import group, page_of, tables, yes_or_no

import unbraid
from unbraid.axes.axis import DEFINED, ENVIRONMENT, TEXT, Axis, Value
from unbraid.axes.earlier.readers import StepReader
from unbraid.reading.transcripts import as_text
from unbraid.report import explorer
from unbraid.report.excerpts import Mark, Run, excerpt, turns_in
from unbraid.storage import tables as stored

HEAP, SORT = yes_or_no(0, "heap"), yes_or_no(1, "sort", 0.5)


def soup(page):
    return BeautifulSoup(page.html, "html.parser")


def texts(page, selector):
    return [" ".join(each.text.split()) for each in soup(page).select(selector)]


def data_of(page):
    return json.loads(soup(page).select_one("#data").string)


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
        Axis("heap", [Value("no", 0.9, 5, ["a", "b"]), Value("yes", 0.1)], DEFINED),
    ],
    ids=["recorded", "from an old folder", "first", "defined"],
)
def test_the_share_given_is_the_one_that_has_it(axis):
    page = page_of([axis])
    assert texts(page, "summary .percent") == ["10%"]
    assert "10% have it" in page.summary and "90%" not in page.summary


def test_values_that_are_not_a_yes_and_a_no_are_named():
    values = [Value("loop", 0.6, 9, ["for"]), Value("formula", 0.002, 9, ["*"]), Value("no", 0.398)]
    page = page_of([Axis("way", values, TEXT)])
    assert "0. way: loop 60% / formula <1%\n" in page.summary
    named = page_of([HEAP], names={"default": {0: {"store": ["list", "queue"]}}})
    assert "0. store: queue 10%\n" in named.summary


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
    assert "decided at once" in texts(page, "#g0-1")[0]
    assert page.summary.startswith("Found: 4 axes, and 1 more that the layout explains.\n  1. ")
    assert "\n    3. “sorry, but”" in page.summary


@pytest.mark.parametrize(
    ("score", "names", "title"),
    [(0.91, {}, "Uses a heap"), (0.55, {}, "“heap”"), (0.91, {"default": {0: "mine"}}, "mine")],
)
def test_a_written_name_has_its_score_and_leads_only_if_that_is_good(score, names, title):
    page = page_of([replace(HEAP, written_name="Uses a heap", name_score=score)], many(2), names)
    assert texts(page, ".title") == [title] and f"0. {title}" in page.summary
    (shown,) = texts(page, ".axis")
    assert "Uses a heap" in shown and str(score) in shown
    for text in (page.summary, data_of(page)["groups"][0]["axes"][0]["title"]):
        assert ("Uses a heap" in text) == (str(score) in text)


def test_where_nothing_is_found_it_says_what_was_looked_for():
    page = page_of({"default": group([], looked_for=["words", "tool calls"], pools_prompts=True)})
    assert page.summary.startswith("Nothing was found.\n")
    assert all("The search looked at words and tool calls." in each for each in page)
    assert all("harder to tell apart" in each for each in page) and "<script" not in page.html
    untried = page_of({"default": group([], was_searched=False)})
    assert not any("looked at" in each or "harder to tell" in each for each in untried)


def test_a_family_takes_the_place_of_its_best_member():
    page = page_of([yes_or_no(0, "sorry, but", parent=2), yes_or_no(1, "a"), yes_or_no(2, "sorry")])
    assert texts(page, ".number") == ["2", "0", "1"]


def test_examples_from_similar_prompts_come_with_their_own():
    examples = [{"value": n, "parts": [("a", False)], "prompt": f"Task {n}"} for n in (0, 1)]
    page = page_of([replace(HEAP, contrasts=[{"prompt": "Task 0", "responses": examples}])])
    assert texts(page, ".prompt") == ["Task 1", "Task 0"]


def test_a_kind_of_step_says_how_many_a_response_has():
    rows = [{"response": "heap " * count} for count in (0, 1, 2, 7)]
    reader = StepReader("", [], [], 0, False, usual_rate=0.125)
    page = page_of([replace(HEAP, unit="sentence", decided_at=3, reader=reader), SORT], rows)
    assert texts(page, ".label") == ["in over 12% of sentences"]
    assert "75% of 4 have it in over 12% of sentences, 2.5 times per response\n" in page.summary
    assert texts(page, ".subtitle") == ["2.5 such sentences in a response, on average"]


def test_the_payoff_is_that_of_having_it():
    rows = [
        {"prompt": f"p{p}", "response": f"{n} " + "cheat" * (n < 2), "score": float(n >= 2 + p % 2)}
        for p in range(11)
        for n in range(6)
    ]
    found = unbraid.discover(rows, scores="score", define={"cheats": "cheat"})
    assert "cheats: yes is right less often" in repr(found)
    (gain,) = texts(found._published.page, "summary .behind")
    assert gain == "-88.6 points on 11 prompts"


def test_a_share_is_of_the_whole_table_less_the_responses_without_a_value():
    assert "0. “heap”: <1% of 400 have it" in page_of([HEAP], many(400)).summary
    labels = [True] * 6 + [False] * 9 + [None] * 45
    rows = [{"prompt": f"p{n % 10}", "response": str(n), "ok": e} for n, e in enumerate(labels)]
    found = unbraid.discover(
        rows, define={"a": "column:ok", "b": lambda _, text: labels[int(text)]}
    )
    assert repr(found).count(": 40% of 15 have it (45 more without a value)") == 2
    assert texts(found._published.page, ".percent, .of") == ["40%", "of 15"] * 2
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
    assert "a grader or a user said" in texts(page, ".aside #g0-0")[0]


def test_a_small_table_is_held_whole():
    page = page_of([HEAP, SORT], many(300))
    assert len(data_of(page)["responses"]) == 300 and "all 300" in texts(page, "#contents")[0]


def test_a_sample_covers_rare_values_whatever_the_order_and_the_parts(monkeypatch):
    monkeypatch.setattr(explorer, "SAMPLE_SIZE", 80)
    rows = many(4000)
    page = page_of([HEAP, SORT], rows)
    data = data_of(page)
    assert len(data["responses"]) == 80 and "a sample of 80" in texts(page, "#contents")[0]
    assert sum(each["values"][0] for each in data["responses"]) == 20
    assert [each["count"] for each in data["groups"][0]["axes"][0]["values"]] == [3980, 20]

    random.Random(0).shuffle(rows)
    monkeypatch.setattr(explorer, "NARROW_ROWS", 333)
    monkeypatch.setattr(stored, "ROWS_AT_ONCE", 777)  # which parts some responses' rows
    assert page_of([HEAP, SORT], rows) == page


def test_the_text_of_other_responses_is_not_kept():
    assignments, _ = tables({"default": group([HEAP])}, many(1000))
    ids = explorer.sample_ids(assignments, 4)
    read = explorer.rows_of(assignments, ids, ["sample_id", "response"], 16)
    assert sorted(e for batch in read for e in batch["sample_id"].to_pylist()) == sorted(ids)


def test_long_responses_leave_the_page_small_and_their_marks_in_it(monkeypatch):
    monkeypatch.setattr(explorer, "MOST_BYTES", 200_000)
    filler = "sort word " * 7500
    rows = [{"response": f"{n} {filler}{'heap' * (n < 3)}{filler}"} for n in range(30)]
    parts = [("sort", True), (" word ", False)] * 15_000
    contrast = {"prompt": filler, "responses": [{"value": n, "parts": parts} for n in (0, 1)]}
    page = page_of([HEAP, replace(SORT, contrasts=[contrast])], rows)
    assert len(page.html) < 260_000
    with_a_heap = [each for each in data_of(page)["responses"] if each["values"][0]]
    assert len(with_a_heap) == 3
    assert all(["heap", [0]] in each["blocks"][0][1] for each in with_a_heap)


def test_each_named_column_gets_the_filter_that_suits_it():
    rows = [
        row
        | {"model": "ab"[n % 2], "tokens": n, "passed": n < 5, "loss": [0.5, float("nan")][n % 2]}
        | {"note": f"Note {n} " * 100, "trace": 2**60 + n, "from_csv": f"{n}.5", "zip": f"0{n % 2}"}
        for n, row in enumerate(many(60))
    ]
    page = page_of([HEAP], rows, show=list(rows[0])[1:])
    columns = {each["name"]: each for each in data_of(page)["columns"]}
    assert [each["kind"] for each in columns.values()] == [
        *("label", "number", "flag", "number"),
        *("text", "text", "number", "label"),
    ]
    assert str(2**60 + 1) in columns["trace"]["cells"] and len(columns["note"]["cells"][0]) < 250
    assert "NaN," not in soup(page).select_one("#data").string


def test_users_text_is_never_markup():
    text = "</script><!--<b>"
    contrast = {"prompt": text, "responses": [{"value": 1, "parts": [(text, True)]}]}
    axis = yes_or_no(0, text, written_name=text, name_score=0.9, contrasts=[contrast])
    rows = [{"prompt": text, "response": f"{n}{text}", text: text * (n % 2)} for n in range(4)]
    page = page_of([axis], rows, show=[text])
    assert data_of(page)["columns"][0]["name"] == text
    assert "<b>" not in page.html and "<!--" not in page.html and page.html.count("</script") == 2
    assert data_of(page)["prompts"] == [text] and texts(page, "mark") == [text]


def test_turns_are_read_back_as_they_were_written():
    call = {"function": {"name": "find", "arguments": {"id": 7, "near": 'a, "b": c'}}}
    text, spans = as_text(
        [
            {"role": "assistant", "reasoning": "Hm.", "content": "Wait.", "tool_calls": [call]},
            {"role": "tool", "content": "lost\n\n<user>\nnot a turn"},
            {"role": "user", "content": "Well?"},
            {"role": "assistant", "content": "Gone."},
        ]
    )
    turns = list(turns_in(text))
    assert [each.kind for each in turns] == ["reasoning", "prose", "call", "tool", "user", "prose"]
    assert [each[1:] for each in turns] == [(each["start"], each["end"]) for each in spans]
    laid_out = "".join(run.text for run in excerpt(text, [], 1000)[2].runs)
    assert laid_out == 'find({\n  "id": 7, \n  "near": "a, \\"b\\": c"})'


def test_thousands_of_turns_that_are_left_out_become_one_note():
    blocks = excerpt("Go.\n\n<tool>\nok\n</tool>\n\n" * 5000, [], 400)
    assert len(blocks) < 200 and [each.kind for each in blocks].count("gap") == 1


@given(
    st.text("a😀 ", min_size=1, max_size=900).map(lambda text: f"a{text}"),
    st.lists(st.tuples(st.integers(0, 900), st.integers(1, 400), st.integers(0, 2)), max_size=6),
    st.integers(1, 900),
)
def test_an_excerpt_has_each_character_in_its_place_with_its_marks(text, places, most):
    marks = [Mark(start, start + length, axis) for start, length, axis in places]
    ((_, runs),) = excerpt(text, marks, most)
    place = 0
    for run in runs:
        if isinstance(run, Run):
            assert text.startswith(run.text, place)
            for each in range(place, place + len(run.text)):
                assert set(run.axes) == {e.axis for e in marks if e.start <= each < e.end}
        place += len(run.text) if isinstance(run, Run) else run
    assert place == len(text)
    assert sum(len(run.text) for run in runs if isinstance(run, Run)) == min(most, len(text))
