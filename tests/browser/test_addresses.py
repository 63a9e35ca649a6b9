"""Each kind of address is restored, with the reader's place."""

import html

import pytest
from browser.driving import PHONE, WIDE, eventually
from selenium.webdriver import Keys


def state(tab):
    """All that a reader would notice."""
    return {
        "address": tab.address,
        "texts": tab.texts("h1, #reader-title, #status, #counts, #conditions, .title"),
        "rows": tab.rows_shown(),
        "controls": tab.each("main :is(input, select)", "e.value"),
        "is_chosen": tab.each(".chosen", "e.getAttribute('visibility')"),
        "place": round(tab.run("return scrollY")),
    }


def to_an_axis(tab):
    tab.click(".axis .share")


def to_a_finding(tab):
    tab.click("#highlights a")


def to_a_point(tab):
    to_a_finding(tab)
    tab.each(".area")[0].send_keys(Keys.END, Keys.ENTER)


def to_a_filter(tab):
    tab.click("nav a", "Responses")
    if not tab.each("#controls"):
        tab.click("#filters summary")
    tab.type("step from", "4")
    tab.type("Text or id", "picture")
    tab.click("#more")


def to_a_response(tab):
    to_an_axis(tab)
    tab.click(".card a", "Open")


def to_a_prompt(tab):
    to_an_axis(tab)
    tab.click(".card a", "All responses")


def to_sorted_axes(tab):
    tab.find("#sort").send_keys("s")
    tab.find("#find").send_keys("e")


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
@pytest.mark.parametrize(
    "go",
    [to_an_axis, to_a_finding, to_a_point, to_a_filter, to_a_response, to_a_prompt, to_sorted_axes],
)
def test_reload_back_and_forward_keep_the_view_and_the_place(tab, found, go, size):
    tab.open(report := found("steps").report, size=size)
    go(tab)
    tab.run("scrollTo(0, 0.7 * (document.body.scrollHeight - innerHeight))")
    tab.settle(250)
    before = state(tab)
    assert before["address"].strip("#")
    assert state(tab.reload()) == before
    tab.run("document.querySelector('nav a[href=\"#unusual\"]').click()")
    elsewhere = state(tab)
    assert elsewhere["place"] == 0 and elsewhere["texts"] == ["The most unusual responses"]
    tab.travel(-1)
    assert state(tab) == before
    tab.travel(1)
    assert state(tab) == elsewhere
    # A colleague who is sent the address sees the same, from its start.
    sent = state(tab.open(report, before["address"], size))
    assert sent["texts"] == before["texts"] and sent["rows"] == before["rows"][: len(sent["rows"])]


def test_typing_makes_one_step_of_history_and_back_returns_to_the_link(tab, found):
    tab.open(found("steps").report)
    tab.click(".axis:last-child .title")
    address = tab.address
    tab.type("Text or id", "equation")
    tab.travel(-1)
    assert (
        tab.address == address and tab.find('[aria-label="Text or id"]').get_property("value") == ""
    )
    tab.travel(-1)
    assert tab.run("return document.activeElement.hash") == address


@pytest.mark.parametrize("name", ["steps", "runs", "groups", "nothing"])
def test_every_link_leads_to_a_view_with_responses(tab, found, name):
    tab.open(found(name).report)
    links = set(tab.run("return [...document.links].map((e) => e.getAttribute('href'))"))
    assert all(each.startswith("#") for each in links)
    for address in sorted(links):
        tab.visit(address)
        assert "no such view" not in tab.text("h1"), address
        assert not any("does not have" in each for each in tab.texts("#conditions")), address
        assert not any(each.startswith("0 of") for each in tab.texts("#status")), address


def test_an_id_finds_its_response_and_a_wrong_address_says_so(tab, found):
    row = found("groups").by_response.row(400, named=True)
    tab.open(found("groups").report).find("#search").send_keys(row["sample_id"], Keys.ENTER)
    assert tab.text(".response") == row["response"] and tab.text(".prompt") == row["prompt"]
    tab.visit("#response/f00")
    assert "No response with the id f00" in tab.text("#single")
    tab.visit("#axis/99")
    assert "no such view" in tab.text("h1")
    for query in ("is.colour=red", "about=99.1&has=yes", "about=0.7", "axis.0=9", "among=99"):
        tab.visit(f"#responses?is.group=poems/2&{query}")
        assert "does not have" in tab.text("#conditions") and tab.text("#status").startswith("0 of")


def test_the_comparisons_file_opens_at_the_changes_and_has_the_axes_too(tab, found):
    tab.open(found("steps").comparison.report)
    assert tab.address == "#changes" and tab.texts("ol.statements li")
    tab.click("nav a", "Overview")
    assert tab.texts(".axis")


def test_it_works_in_a_notebooks_frame(tab, found, saved):
    frame = found("steps")._repr_html_()
    assert html.escape("<script>") in frame
    tab.open(saved(f"<meta charset=utf-8><body class=is-ready>{frame}"))
    tab.driver.switch_to.frame(tab.find("iframe"))
    eventually(lambda: tab.each("nav a"))
    tab.click(".axis:not(:has(.share .label)) .title")
    tab.click(".card button", "Wrong")
    tab.click("nav a", "Corrections")
    assert len(tab.texts("#pending li")) == 1 and "correct FOLDER" in tab.text("#command")
    assert "checked" in tab.download("#save").read_text()
