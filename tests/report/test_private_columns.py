"""A page holds only the columns that the command names. All else here says PRIVATE."""

import re

import pytest
from bs4 import BeautifulSoup
from report.pages import all_text_in

import unbraid
from unbraid.errors import UserError
from unbraid.report.page import SAYS_WHAT_IT_HOLDS

PRIVATE = re.compile("PRIVATE|77007700")


def table(**more):
    return [
        {"question": f"Question {n // 12}?", "context": f"PRIVATE {n // 6 % 2}\n\nPRIVATE too"}
        | {"response": f"Reply {n}. " + "Sorry." * (n % 2), "model": "ab"[n // 3 % 2]}
        | {"marks": {"style": n % 3, "right": n % 2}, "verdict": ["good", "bad", None][n % 3]}
        | {"meta": {"seed": n % 4, "login": f"PRIVATE{n % 2}", "pin": 77007700 + n % 2}}
        | {"owner": f"PRIVATE{n % 2}@example.test", "phone": 77007700 + n % 3, "PRIVATE": n < 9}
        | {"axis": f"mine {n % 2}", "value": f"PRIVATE{n % 2}"}
        | more
        for n in range(72)
    ]


def held(found):
    page = BeautifulSoup(found._published.page.html, "html.parser")
    return [each.text for each in page.select("#contents bdi")]


def test_nothing_unnamed_is_in_the_page_and_it_says_what_is(tmp_path):
    (file := tmp_path / "PRIVATE.py").write_text("def is_long(_, text): return len(text) > 12")
    found = unbraid.discover(
        table(),
        scores="marks",
        show=["META.seed", "axis"],
        define={"sorry": "Sorry", "judged": "column:verdict", "long": f"{file}:is_long"},
        settings={"verifier.environment": ["PRIVATE"], "vllm.options": {"hf_token": "PRIVATE"}},
        out=tmp_path / "PRIVATE" / "out",
    )
    page = all_text_in(found.report.read_text())
    assert not PRIVATE.search(page + all_text_in(found._repr_html_()) + repr(found))
    assert "Where each value wins" in page and "[context]" in page and "mine 1" in page
    named = {"question", "response", "marks.style", "marks.right", "verdict", "META.seed", "axis"}
    assert set(held(found)[:-1]) == named and held(found)[-1] == "context"


def test_a_comparison_holds_nothing_unnamed_either(tmp_path):
    found = unbraid.discover(table(), by="model", scores="marks", define={"a": "So"}, out=tmp_path)
    pages = [file.read_text() for file in tmp_path.glob("*.html")] + [found._repr_html_()]
    found.apply_to_folder(table(), applied := tmp_path / "applied", by="model", scores="marks")
    pages += [(applied / "comparison.html").read_text(), found.compare("axis")._repr_html_()]
    assert len(pages) == 5
    assert all("[context]" in e and not PRIVATE.search(e) for e in map(all_text_in, pages))


def test_a_column_that_was_joined_to_the_prompts_is_shown_once_it_is_named():
    found = unbraid.discover(table(context=None)[:2] + table(), define={"a": "So"}, show="context")
    assert "PRIVATE too" in all_text_in(found._published.page.html)
    assert held(found) == ["question", "context", "response"]


@pytest.mark.parametrize(
    ("name", "said"),
    [("modle", "'modle'.*'model'"), ("meta.sed", "'meta.seed'"), ("meta", "'meta.login'")],
)
def test_a_column_that_cannot_be_shown_is_refused_with_those_that_can(name, said):
    with pytest.raises(UserError, match=said):
        unbraid.discover(table(), show=name)


def test_an_object_does_not_define_an_axis():
    with pytest.raises(UserError, match="Name one field"):
        unbraid.discover(table(), define={"kind": "column:meta"})


def test_a_page_of_an_earlier_release_is_never_copied_or_shown(tmp_path, caplog):
    old = unbraid.discover(table(), define={"sorry": "Sorry"}).save(tmp_path / "old")
    page = (old / "report.html").read_text()
    (old / "report.html").write_text(page.replace(SAYS_WHAT_IT_HOLDS, "PRIVATE"))
    found = unbraid.load_axes(old)
    assert found.report == old / "report.html" and "may hold any column" in caplog.text
    shown = all_text_in(found._repr_html_())
    assert "Reply 71" in shown and not PRIVATE.search(shown)
    assert (found.save(tmp_path / "new") / "report.html").read_text() == page
