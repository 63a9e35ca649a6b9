"""How responses are shown, at any width and to any reader."""

import sys
from pathlib import Path

import pytest
from browser.driving import PHONE, WIDE
from report.pages import page_of, yes_or_no
from selenium.webdriver import Keys

import unbraid
from unbraid.reading.transcripts import as_text
from unbraid.report.browsing import texts

AXES = [yes_or_no(0, "heap"), yes_or_no(1, "sort")]
AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")  # `make test-browser` installs it
IS_IN_ITS_BOX = """(() => {
  const [mark, box] = [e, e.closest('.response')].map((each) => each.getBoundingClientRect());
  return mark.top >= box.top && mark.bottom <= box.bottom;
})()"""


def test_marks_and_hits_are_scrolled_to_and_the_current_one_shows(tab, saved):
    # Each mark follows characters that JavaScript counts twice.
    text = "😀 A line.\n" * 60
    rows = [{"response": f"{text}heap\n{text}heap sort\n{text}A (needle)?\n{text}"}]
    tab.open(saved(page_of(AXES, rows).html), "#axis/0?about=0.1&axis.1=1")
    marks = tab.each(".response mark", "[e.textContent, e.className]")
    assert marks == [["heap", "subject"], ["heap", "subject"], ["sort", "other"]]
    assert tab.each(".response .subject", IS_IN_ITS_BOX) == [True, False]
    tab.click(".card button", "Next highlight (1 of 2)")
    assert tab.each(".response .subject", f"[{IS_IN_ITS_BOX}, 'current' in e.dataset]") == [
        [False] * 2,
        [True] * 2,
    ]
    tab.type("Text or id", "(NEEDLE)?")
    assert tab.each(".hit", f"[e.textContent, {IS_IN_ITS_BOX}]") == [["(needle)?", True]]
    tab.click(".card a", "Open")
    assert tab.each(
        ".hit",
        "0 < e.getBoundingClientRect().top && e.getBoundingClientRect().bottom < innerHeight",
    ) == [True]


def test_calls_replies_and_reasoning_look_like_what_they_are(tab, saved):
    call = {"function": {"name": "heap", "arguments": {"id": 7, "push": True}}}
    turns = [{"role": "assistant", "reasoning": "Hm.", "content": "Wait.", "tool_calls": [call]}]
    turns += [{"role": "tool", "content": "Error: full"}, {"role": "user", "content": "Well?"}]
    response, spans = as_text(turns)
    tab.open(saved(page_of(AXES, [{"response": response, "spans": spans}]).html), "#axis/0")
    assert tab.each("[data-turn]", "[e.dataset.label, e.textContent]") == [
        *[["reasoning", "Hm."], ["", "Wait."], ["tool call", 'heap({"id": 7, "push": true})']],
        *[["reply to the call", "Error: full"], ["user", "Well?"]],
    ]
    look = (
        "['fontFamily', 'fontStyle', 'backgroundColor'].map((p) => getComputedStyle(e)[p]).join()"
    )
    assert len(set(tab.each("[data-turn]", look))) == 5


def test_a_long_response_says_what_is_left_out_on_the_page_and_in_a_download(
    tab, saved, monkeypatch
):
    monkeypatch.setattr(texts, "LONGEST_RESPONSE", 800)
    response, spans = as_text(
        [
            {"role": role, "content": "heap " * (n == 700) + "Go on."}
            for n in range(900)
            for role in ("assistant", "user")
        ]
    )
    tab.open(saved(page_of(AXES, [{"response": response, "spans": spans}]).html), "#axis/0")
    gaps = [int(each.split()[0].replace(",", "")) for each in tab.texts(".gap")]
    assert (
        len(gaps) == 2
        and sum(gaps) == len(response) - 800
        and set(tab.texts(".response mark")) == {"heap"}
    )
    assert tab.download("#as-json-lines").read_text().count("characters left out]") == 2


def test_a_prompts_responses_stand_side_by_side_with_and_without_the_axis(tab, saved):
    rows = [
        {"prompt": f"Task {n // 3}", "response": f"{n} " + "heap" * (n % 3 == 1)} for n in range(60)
    ]
    tab.open(saved(page_of(AXES, rows).html), "#axis/0").click("#modes a", "Side by side")
    assert tab.texts(".badge") == ["lacks it", "has it"] * 6
    shown, tops = tab.rows_shown(), tab.each(".card", "e.getBoundingClientRect().top")
    prompts = [each // 3 for each in shown]
    assert prompts[::2] == prompts[1::2] != sorted(prompts[::2]) and tops[::2] == tops[1::2]
    assert len(set(prompts)) == 6 and {each % 3 for each in shown[::2]} == {0, 2}
    tab.click(".card a", "All responses")
    assert (
        tab.texts(".badge") == ["has it", "lacks it", "lacks it"] and len(tab.texts(".prompt")) == 1
    )


def test_the_responses_without_a_value_can_be_read(tab, saved):
    rows = [{"prompt": f"{n}?", "response": f"{n}", "good": [1, 0, None][n % 3]} for n in range(9)]
    tab.open(saved(unbraid.discover(rows, define={"good": "column:good"})._published.page.html))
    tab.click(".axis a", "3 more without a value")
    assert sorted(tab.rows_shown()) == [2, 5, 8]


def test_users_text_stays_text(tab, found, tmp_path):
    text = '</script><!--<script><img src="x" onerror="alert(1)"> שלום \u202e\u2028 &amp;=#?.'
    rows = [
        {
            "prompt": f"{n // 2}{text}",
            "response": f"{n} {text}" + " more" * 9 * (n % 2),
            text: f"{text}{'ab'[n % 2]}",
        }
        for n in range(80)
    ]
    page = unbraid.discover(rows, by=text, define={text: "onerror"}, out=tmp_path / "out").report
    tab.open(page).click("#highlights a")
    assert tab.texts(".pair:first-child .side") == [f"{text}: {text}{each}" for each in "ab"]
    tab.each(".area")[0].send_keys(Keys.ENTER)
    assert tab.text("#status").startswith("40 of 80") and text in tab.texts(".response")[0]
    assert not tab.run("return document.images.length")


def views_of(tab):
    """One address for each kind of view, and for each way to show responses."""
    views = tab.run(
        "return [...document.querySelectorAll('[data-view]')].map((e) => e.dataset.view)"
    )
    kinds = {each.partition("/")[0] + "/" * ("/" in each): f"#{each}" for each in reversed(views)}
    yield from kinds.values()
    for selector, text in ((".card a", "Open"), (".card a", "All responses")):
        tab.visit(kinds.get("axis/", "#responses"))
        yield tab.find(selector, text).get_dom_attribute("href")


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
@pytest.mark.parametrize("name", ["steps", "runs", "models", "groups", "nothing"])
def test_no_view_has_a_serious_fault_of_access_or_is_wider_than_the_window(tab, found, name, size):
    tab.open(found(name, sampled=name == "runs").report, size=size)
    tab.run(f"{AXE.read_text()}; window.axe = axe")
    for address in views_of(tab):
        tab.visit(address)
        tab.run("for (const each of document.querySelectorAll('details')) each.open = true")
        faults = tab.driver.execute_async_script(
            "axe.run({resultTypes: ['violations']}).then((found) => arguments[0](found.violations))"
        )
        serious = [e for e in faults if e["impact"] in ("serious", "critical")]
        assert not [(e["id"], e["nodes"][0]["html"]) for e in serious], address
        assert tab.run("return document.documentElement.scrollWidth") <= size[0], address
        sizes = tab.each("main *", "parseFloat(getComputedStyle(e).fontSize)")
        assert min(sizes) >= 11, address


def test_nothing_is_wider_than_a_phone_however_long_its_words(tab, saved):
    word = "w" * 200
    rows = [{"prompt": word, "response": f"{n}{word}", word: word + "ab"[n % 2]} for n in range(4)]
    tab.open(saved(page_of([yes_or_no(0, word)], rows, show=[word]).html), size=PHONE)
    for address in [*views_of(tab), f"#axis/0?about=0.1&is.{word}={word}a&text={word}"]:
        tab.visit(address)
        tab.run("for (const each of document.querySelectorAll('details')) each.open = true")
        assert tab.run("return document.documentElement.scrollWidth") <= PHONE[0], address


def test_the_first_screen_has_the_answer_with_or_without_findings(tab, found):
    tab.open(found("runs").report)
    assert tab.each("#highlights", "e.getBoundingClientRect().bottom < innerHeight") == [True]
    assert any("run 7" in each and "responses" in each for each in tab.texts("#highlights li"))
    tab.open(found("nothing").report)
    assert "no clear change. The smallest change that would count" in tab.text("h1")
