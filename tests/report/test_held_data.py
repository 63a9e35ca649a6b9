"""What a page holds for its script: every row's values, and a sample of the texts."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.pages import Unpacked, page_of, texts, yes_or_no

from unbraid.reading.transcripts import as_text
from unbraid.report import page as page_module
from unbraid.report.browsing import rows as rows_module
from unbraid.report.browsing import texts as held_texts
from unbraid.report.browsing.colours import distinct_colours, in_oklab
from unbraid.report.browsing.sample import random_ranks
from unbraid.report.excerpts import Mark, excerpt, turns_in
from unbraid.storage import tables as stored

AXES = [yes_or_no(0, "heap"), yes_or_no(1, "sort", 0.5)]


def many(count):
    """One response in 200 has a heap, every other one sorts, and four share a prompt."""
    return [
        {"prompt": str(n // 4), "response": f"{n} " + "heap " * (n % 200 == 0) + "sort" * (n % 2)}
        for n in range(count)
    ]


def test_a_small_table_is_held_whole():
    html = page_of(AXES, many(300)).html
    assert len(Unpacked(html).responses) == 300 and "all 300" in texts(html, "#contents")[0]


def test_a_large_table_has_all_its_values_and_a_sample_of_texts(monkeypatch):
    monkeypatch.setattr(held_texts, "MOST_CHARACTERS", 400_000)
    page = page_of(AXES, many(20_000))
    held = Unpacked(page.html)
    assert held.values(0).tolist() == [n % 200 == 0 for n in range(20_000)]
    assert held.cells(held.data["prompts"]).tolist() == [n // 4 for n in range(20_000)]
    rows = {each["row"] for each in held.responses}
    assert (
        3000 < len(rows) < 4000 and f"sample of {len(rows):,}" in texts(page.html, "#contents")[0]
    )
    # The first by rank are there, of the table and of the rare value, and so are their siblings.
    by_rank = random_ranks(20_000).argsort()
    rare = by_rank[by_rank % 200 == 0]
    assert rows >= {*by_rank[:1500], *rare[:15], *range(rare[0], rare[0] + 4)}
    monkeypatch.setattr(stored, "ROWS_AT_ONCE", 777)
    assert page_of(AXES, many(20_000)) == page


def test_the_ranks_have_nothing_to_do_with_a_rows_place():
    ranks = random_ranks(80_000)
    first = ranks.argsort()[:8000]
    assert len(set(ranks.tolist())) == len(ranks)
    for counts in (np.bincount(first // 10_000), np.bincount(first % 8)):
        assert np.abs(counts - 1000).max() < 100


def test_texts_that_do_not_compress_leave_the_page_small_and_their_marks_in_it(monkeypatch):
    monkeypatch.setattr(page_module, "MOST_FOR_TEXTS", 300_000)
    monkeypatch.setattr(page_module, "LEAST_FOR_TEXTS", 1)
    filler = np.random.default_rng(0).bytes(30 * 60_000).hex()
    parts = [filler[n * 120_000 :][:120_000] for n in range(30)]
    rows = [{"response": e[:60_000] + "heap" * (n < 3) + e[60_000:]} for n, e in enumerate(parts)]
    html = page_of(AXES, rows).html
    assert len(html) < 420_000
    marked = [e["text"][slice(*mark[:2])] for e in Unpacked(html).responses for mark in e["marks"]]
    assert marked and set(marked) == {"heap"}


def test_each_named_column_gets_the_filter_that_suits_it(monkeypatch):
    monkeypatch.setattr(rows_module, "MOST_LISTED", 40)
    rows = [
        row
        | {"model": "ab"[n % 2], "tokens": 2**40 + n, "passed": n < 5, "score": n % 2}
        | {"loss": [n / 7, float("nan")][n == 3], "from_csv": f"{n % 9}.5", "zip": f"0{n % 2}"}
        | {"note": f"Note {n} " * 100, "trace": 2**60 + n}
        for n, row in enumerate(many(60))
    ]
    held = Unpacked(page_of(AXES, rows, show=list(rows[0])[2:]).html)
    ranges = {name for name, each in held.columns.items() if each["control"] == "range"}
    assert ranges == {"tokens", "loss", "from_csv"}
    for name in ("model", "tokens", "score", "zip"):
        assert held.column(name) == [row[name] for row in rows]
    assert held.column("passed")[4:6] == ["true", "false"] and held.column("from_csv")[1] == 1.5
    assert held.column("loss") == pytest.approx([row["loss"] for row in rows], nan_ok=True)
    free = held.responses[1]["cells"]
    assert free["trace"] == str(2**60 + 1) and len(free["note"]) < 250


def test_a_csv_files_blanks_are_empty_and_its_versions_stay_apart():
    cells = {"cost": ["1.5", "", "2"], "note": ["a", " ", ""], "version": ["1.1", "1.10", "1.2"]}
    rows = [{"response": str(n)} | {name: own[n] for name, own in cells.items()} for n in range(3)]
    held = Unpacked(page_of(AXES, rows, show=cells).html)
    assert list(map(held.column, cells)) == [[1.5, None, 2], ["a", None, None], cells["version"]]


def test_users_text_is_never_markup():
    text = "</script><!--<b>"
    axis = yes_or_no(0, text, written_name=text, name_score=0.9)
    rows = [{"prompt": text, "response": f"{n}{text}", text: text * (n % 2)} for n in range(4)]
    html = page_of([axis], rows, show=[text]).html
    assert "<!--" not in html and html.count("</script") == 4 and texts(html, ".title") == [text]
    assert text in Unpacked(html).columns and Unpacked(html).prompts == {"0": text}


def test_twenty_runs_have_colours_that_can_be_told_apart():
    places = in_oklab(distinct_colours(20))
    assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(places, 2)) > 0.1
    assert len(set(distinct_colours(50))) == 50 and distinct_colours(50)[:7] == distinct_colours(7)


def kinds_in(text, spans=None):
    return [(kind, text[start:end]) for start, end, kind in turns_in(text, spans)]


def test_turns_are_those_of_the_transcript_whatever_their_text_says():
    call = {"function": {"name": "find", "arguments": {"id": 7, "near": 'a, "b": c'}}}
    text, spans = as_text(
        [
            {"role": "assistant", "reasoning": "Hm.", "content": "Wait.", "tool_calls": [call]},
            {"role": "tool", "content": "lost\n</tool>\n\n<user>\nnot a turn"},
            {"role": "user", "content": "Well?"},
            {"role": "assistant", "content": "Gone."},
        ]
    )
    kinds = [kind for kind, _ in kinds_in(text, spans)]
    assert kinds == ["reasoning", "prose", "call", "tool", "user", "prose"]
    assert [text[at : at + 4] for at in excerpt(text, spans, [], 1000)["breaks"]] == [
        '"id"',
        '"nea',
    ]
    assert kinds_in("So.\n\n<tool>\nok\n</tool>") == [("prose", "So.\n\n<tool>\nok\n</tool>")]


def test_a_call_that_is_written_as_a_tag_is_a_call_and_what_follows_is_its_reply():
    messages = [
        "Let me see. <execute>1 + 1</execute> Done.",
        "Observation: 2",
        "<thought>2</thought>",
        "Thanks",
    ]
    roles = itertools.cycle(["assistant", "user"])
    text, spans = as_text([{"role": next(roles), "content": each} for each in messages])
    assert kinds_in(text, spans) == [
        *[("prose", "Let me see. "), ("call", "<execute>1 + 1</execute>"), ("prose", " Done.")],
        *[("tool", "Observation: 2"), ("reasoning", "<thought>2</thought>"), ("user", "Thanks")],
    ]


def test_plain_text_shows_its_reasoning_and_its_code():
    assert kinds_in("Hm.</think>\nUse:\n```py\nf()\n```\nOr not.") == [
        *[("reasoning", "Hm.</think>"), ("prose", "Use:")],
        *[("code", "```py\nf()\n```"), ("prose", "Or not.")],
    ]


@given(
    st.text("a😀 ", min_size=1, max_size=900).map(lambda text: f"a{text}"),
    st.lists(st.tuples(st.integers(0, 900), st.integers(1, 400)), max_size=6),
    st.integers(1, 900),
)
def test_an_excerpt_has_each_character_in_its_place_with_its_marks(text, places, most):
    marks = [Mark(start, start + length, axis) for axis, (start, length) in enumerate(places)]
    held = excerpt(text, None, marks, most)
    assert len(held["text"]) == min(most, len(text))
    place, offset, cuts = 0, 0, dict(held["cuts"])
    for character in held["text"]:
        place += cuts.pop(offset, 0)
        assert text[place] == character
        has = {each.axis for each in held["marks"] if each.start <= offset < each.end}
        assert has == {each.axis for each in marks if each.start <= place < each.end}
        place, offset = place + 1, offset + len(character.encode("utf-16-le")) // 2
    assert place + sum(cuts.values()) == len(text)
