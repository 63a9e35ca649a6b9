"""The axes' page, as a reader uses it."""

import html

import pytest
from playwright.sync_api import expect
from report.pages import group, page_of, yes_or_no

import unbraid
from unbraid.reading.transcripts import as_text
from unbraid.report import explorer

CONTRAST = {"prompt": "Why?", "responses": [{"value": 1, "parts": [("a ", False), ("heap", True)]}]}
AXES = [yes_or_no(0, "heap", contrasts=[CONTRAST]), yes_or_no(1, "sort"), yes_or_no(2, "stack")]
ROWS = [
    {
        "prompt": f"Task {n // 4}",
        "response": f"No. {n}: 😀🎲 " + "heap " * (n % 2 == 0) + "sort" * (n % 3 == 0),
        "model": "large" if n < 20 else "small",
        "reward": None if n == 0 else n / 10,
        "ticket": f"Case-{n}-closed",
    }
    for n in range(60)
]


@pytest.fixture(scope="module")
def report():
    return page_of(AXES, ROWS, show=["model", "reward", "ticket"]).html


def read(tab, axis="g0-0"):
    tab.locator(f"#{axis} .share").click()
    return tab


def numbers(tab):
    """Return the numbers of the responses that are shown."""
    shown = tab.locator(".card .response").all_text_contents()
    return sorted(int(text.split()[1].rstrip(":")) for text in shown)


def test_a_share_leads_to_all_its_responses_with_their_spans_marked(visit, report):
    tab = read(visit(report))
    expect(tab.locator("#status")).to_have_text("30 of all 60 responses match.")
    tab.get_by_text("Show more").click()
    expect(tab.get_by_text("Show more")).to_be_hidden()
    assert numbers(tab) == list(range(0, 60, 2))
    # Each mark follows characters that JavaScript counts twice.
    assert tab.locator(".card mark").all_text_contents() == ["heap"] * 30
    tab.keyboard.press("Escape")
    expect(tab.locator("#explorer")).to_be_hidden()
    expect(tab.locator("#g0-0 .opened")).to_be_hidden()


def test_an_absence_leads_to_its_responses_too(visit, report):
    tab = visit(report)
    tab.locator("#g0-0 .title").click()
    tab.get_by_role("button", name="0. lacks it").click()
    assert {number % 2 for number in numbers(tab)} == {1}


def test_the_responses_without_a_value_can_be_read(visit):
    rows = [
        {"prompt": f"{n}?", "response": f"No. {n}:", "good": [1, 0, None][n % 3]} for n in range(9)
    ]
    tab = visit(unbraid.discover(rows, define={"good": "column:good"})._published.page.html)
    expect(tab.locator("#g0-0 .share")).to_contain_text("50% of 6")
    tab.get_by_role("button", name="no value").click()
    assert numbers(tab) == [2, 5, 8]


def test_filters_by_columns_axes_and_text_combine_and_can_be_cleared(visit, report):
    tab = read(visit(report))
    tab.get_by_label("model").select_option(label="large")
    assert numbers(tab) == list(range(0, 20, 2))
    tab.get_by_label("reward to").fill("1.2")
    assert numbers(tab) == [2, 4, 6, 8, 10, 12]  # a missing reward is in no range
    tab.get_by_label("reward from").fill("0.4")
    tab.get_by_label("Filter by another axis").select_option("1")
    assert numbers(tab) == [6, 12]
    assert tab.locator(".card mark.v1").all_text_contents() == ["sort"] * 2
    tab.get_by_label("“sort”").select_option(label="lacks it")
    assert numbers(tab) == [4, 8, 10]
    tab.get_by_label("Text").fill("TASK 2")
    assert numbers(tab) == [8, 10]
    tab.get_by_label("ticket").fill("case-8")
    assert numbers(tab) == [8]
    tab.get_by_text("Clear the other filters").click()
    expect(tab.locator("#status")).to_have_text("30 of all 60 responses match.")


def test_a_response_leads_to_the_others_to_its_prompt_and_back(visit, report):
    tab = read(visit(report))
    tab.get_by_label("Text").fill("No. 42:")
    tab.get_by_text("Compare 4 responses").click()
    assert numbers(tab) == [40, 41, 42, 43]
    tab.get_by_text("Go back").click()
    assert numbers(tab) == [42]


def test_a_response_lists_its_other_axes_and_each_is_a_filter(visit):
    axes = [yes_or_no(number, letter) for number, letter in enumerate("abcdef")]
    tab = read(visit(page_of(axes, [{"response": "N 1: abcdef"}, {"response": "N 2: a"}]).html))
    tab.get_by_role("button", name="and 2 more").click()
    tab.locator(".chip", has_text="5. “f”").click()
    assert numbers(tab) == [1]
    tab.get_by_role("button", name="remove").click()
    assert numbers(tab) == [1, 2]


def test_each_group_has_its_own_axes_and_responses(visit):
    groups = {"a": group([AXES[0]]), "b": group([yes_or_no(0, "sort")])}
    rows = [row | {"group": "ab"[n >= 40]} for n, row in enumerate(ROWS)]
    tab = read(visit(page_of(groups, rows).html), "g1-0")
    assert numbers(tab) == list(range(42, 60, 3))
    expect(tab.locator("#status")).to_have_text("6 of all 20 responses match.")


def test_a_count_within_a_sample_is_not_given_as_a_rate(visit, monkeypatch):
    monkeypatch.setattr(explorer, "MOST_RESPONSES", 10)
    monkeypatch.setattr(explorer, "SAMPLE_SIZE", 10)
    status = read(visit(page_of(AXES, ROWS).html)).locator("#status")
    expect(status).to_contain_text("a sample")
    expect(status).to_contain_text("In the whole table, 30 of 60 responses")
    expect(status).not_to_contain_text("of 10")


def test_a_transcript_is_laid_out_and_wound_to_its_mark(visit):
    call = {"function": {"name": "heap", "arguments": {"id": 7, "push": True}}}
    response, _ = as_text(
        [
            {"role": "assistant", "content": "Let me see.\n" * 80, "tool_calls": [call]},
            {"role": "tool", "content": "Error: full"},
        ]
    )
    tab = read(visit(page_of(AXES, [{"response": response}]).html))
    shown = tab.locator(".card [data-turn=call]").text_content()
    assert shown == 'heap({\n  "id": 7, \n  "push": true})'
    expect(tab.locator(".card .environment")).to_have_text("Error: full")
    expect(tab.locator(".card mark")).to_be_in_viewport()
    tab.get_by_role("button", name="Show all").click()
    assert tab.locator(".card .response").bounding_box()["height"] > 1000


def test_a_long_example_opens_at_its_mark(visit):
    parts = [("A line.\n" * 100, False), ("heap", True)]
    contrast = {"prompt": "Why?", "responses": [{"value": 1, "parts": parts}]}
    tab = visit(page_of([yes_or_no(0, "heap", contrasts=[contrast]), *AXES[1:]], ROWS).html)
    tab.locator("#g0-0 .title").click()
    tab.locator("#g0-0 .response").scroll_into_view_if_needed()
    expect(tab.locator("#g0-0 mark")).to_be_in_viewport()


def test_users_text_stays_text(visit):
    text = '</script><!--<script><img src="x" onerror="alert(1)"> שלום \u202e\u2028 &amp;'
    rows = [{"prompt": text, "response": f"{n} {text}", text: "<img>" * (n % 2)} for n in range(4)]
    tab = read(visit(page_of([yes_or_no(0, text)], rows, show=[text]).html))
    for selector in (".card .prompt", ".card mark"):
        assert tab.locator(selector).all_text_contents() == [text] * 4
    assert tab.locator("#columns bdi").text_content() == text
    assert not tab.locator("img").count()


def test_it_can_be_read_without_scripts(visit, report):
    tab = visit(report, java_script_enabled=False)
    expect(tab.locator("#g0-0 .percent")).to_have_text("50%")
    expect(tab.get_by_text("Click a share")).to_be_hidden()
    tab.locator("#g0-0 .title").click()
    expect(tab.locator("#g0-0 mark")).to_be_visible()


def test_it_works_in_a_sandboxed_frame_as_in_a_notebook(visit, report):
    frame = f'<iframe sandbox="allow-scripts" width=1000 height=640 srcdoc="{html.escape(report)}">'
    inside = read(visit(f"<meta charset=utf-8>{frame}</iframe>").frame_locator("iframe"))
    expect(inside.locator(".card")).to_have_count(20)
    inside.get_by_role("button", name="Close").click()
    expect(inside.locator("#explorer")).to_be_hidden()


def test_nothing_is_wider_than_a_phone(visit):
    word = "w" * 200
    rows = [{"prompt": word, "response": f"{n}{word}", word: n} for n in range(4)]
    page = page_of([yes_or_no(0, word, contrasts=[CONTRAST])], rows, show=[word])
    tab = visit(page.html, viewport={"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    expect(read(tab).locator(".card").first).to_be_in_viewport()
    tab.get_by_text("Filters", exact=True).click()
    for part in ("#explorer", ".panes", "#filters", "#results"):
        assert tab.locator(part).evaluate("part => part.scrollWidth") <= 360
