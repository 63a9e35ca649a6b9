"""Plots, by the mouse and by the keyboard."""

import re
from collections import Counter

import polars as pl
import pytest
from browser.driving import PHONE
from report.pages import Unpacked
from selenium.webdriver import Keys

TALL = 4500  # a window so tall that a click never scrolls the page to its responses
CENTRE = """(() => {
  const {left, top} = e.ownerSVGElement.getBoundingClientRect();
  const [x, y] = [e.cx.baseVal.value, e.cy.baseVal.value];
  return [e.dataset.point, Math.round(left) + x, Math.round(top) + y];
})()"""
RECORD_CLICKS = """
window.clicks = [];
addEventListener("click", () => clicks.push([
  new URLSearchParams(location.hash.split("?")[1]).get("point"),
  document.getElementById("reader-title").textContent,
  document.querySelector('#counts [data-side="0"][data-has=all] td').textContent,
  document.querySelectorAll("#results .card").length,
]));
"""


def dots(tab):
    return [(point, (int(x), int(y))) for point, x, y in tab.each(".dot", CENTRE)]


@pytest.mark.parametrize(
    ("name", "width"), [("steps", 1280), ("steps", 390), ("models", 390), ("runs", 1280)]
)
def test_a_click_on_every_dot_opens_that_dot_and_the_responses_that_it_counts(
    tab, found, name, width
):
    report, seen = found(name).report, set()
    tab.open(report, size=(width, TALL)).run(RECORD_CLICKS)
    for view in (view for view, own in Unpacked(report.read_text()).data["plots"].items() if own):
        tab.visit(view)
        own = dots(tab)
        top = min(y for _, (_, y) in own)
        if (layout := tuple((point, x, y - top) for point, (x, y) in own)) in seen:
            continue
        seen.add(layout)
        tab.point_at(pixel for _, pixel in own)
        clicks = tab.run("return clicks.splice(0)")
        assert [point for point, *_ in clicks] == [point for point, _ in own], view
        for _, title, count, cards in clicks:
            assert cards, title
            if said := re.search(r"from ([\d,]+) responses", title):
                assert said[1] == count, title
    assert len(seen) >= 2


def test_dots_that_a_phone_draws_in_one_place_are_opened_in_turn(tab, found):
    tab.open(found("runs").report, "#axis/0", (PHONE[0], TALL)).run(RECORD_CLICKS)
    own = dots(tab)
    assert len(own) >= 400 and max(Counter(pixel for _, pixel in own).values()) > 1
    tab.point_at(sorted((pixel for _, pixel in own), key=lambda pixel: pixel[::-1]))
    assert sorted(point for point, *_ in tab.run("return clicks")) == sorted(dict(own))


def test_a_point_has_the_value_and_the_count_of_the_tables(tab, found):
    steps = found("steps")
    tab.open(steps.report, "#axis/0", (1280, TALL))
    value = steps.axes.filter(axis=0, is_absence=False)["value"][0]
    trend = steps.comparison.trends.filter(axis=0, axis_value=value, metric="share").sort("first")
    for (_, pixel), row in zip(dots(tab), trend.to_dicts(), strict=False):
        tab.point_at([(pixel[0] + 9, pixel[1])], clicks=0)
        count = len(steps.by_response.filter(pl.col("step").is_between(row["first"], row["last"])))
        said = re.fullmatch(r"step (\d+).*: (\d+)% \(.*\), from (.*)", tab.texts(".tip")[0])
        assert int(said[1]) == row["first"] and abs(int(said[2]) - 100 * row["value"]) <= 0.501
        assert said[3] == f"{count} responses to {row['n']} prompts"


def test_a_plot_is_one_stop_for_the_keyboard_with_arrows_inside(tab, found):
    tab.open(found("runs").report, "#axis/0")
    area = tab.each(".area")[0]
    area.send_keys(Keys.RIGHT, Keys.RIGHT, Keys.DOWN)
    assert tab.texts(".tip")[0].startswith("run 1, step 2: ")
    tab.press(Keys.END, Keys.ENTER)
    assert "point=0.1.19" in tab.address and tab.text("#reader-title").startswith("run 1, step 19")
    assert tab.run("return document.activeElement") == area
    tab.press(Keys.TAB)
    assert not tab.run("return arguments[0].contains(document.activeElement)", area)


def test_a_run_has_one_colour_everywhere_and_plots_follow_the_windows_width(tab, found):
    tab.open(found("runs").report, "#axis/0")
    colour = "getComputedStyle(e.querySelector('.swatch')).backgroundColor"
    key = dict(tab.each(".plot:first-child .key", f"[e.textContent, {colour}]"))
    drawn = dict(
        tab.each(".plot:first-child g.line", "[e.dataset.line, getComputedStyle(e.lastChild).fill]")
    )
    assert len(set(key.values())) == 20 and key == {f"run {n}": e for n, e in drawn.items()}
    on_cards = tab.each(".facts > :has(.swatch)", f"[e.lastChild.textContent, {colour}]")
    assert on_cards and all(key[run] == own for run, own in on_cards)
    for width in (1900, 700):
        tab.resize((width, 800))
        tab.settle(50)
        assert 0.9 * width < tab.each(".area svg", "e.clientWidth")[0] < width
    tab.click("nav a", "Changes")
    tab.click(".statements a", "In run 7")
    assert set(tab.each(".dot", "getComputedStyle(e).fill")) == {key["run 7"]}


def test_a_point_sets_responses_before_and_after_side_by_side(tab, found):
    tab.open(found("models").report, "#finding/1")
    for pair in range(1, 4):
        sides = tab.texts(f".pair:nth-child({pair}) .side")
        assert sides == ["model: base", "model: tuned"]
        assert len(tab.texts(f".pair:nth-child({pair}) .prompt")) == 1
    rows = found("models").by_response[tab.rows_shown()]
    assert rows["prompt"][::2].equals(rows["prompt"][1::2]) and rows["prompt"].n_unique() == 6
