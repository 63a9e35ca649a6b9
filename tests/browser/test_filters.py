"""Filters count the whole table, as its Parquet files do."""

import csv
import json
import re

import polars as pl
import pytest
from report.pages import Unpacked, page_of, yes_or_no
from selenium.webdriver import Keys

import unbraid
from unbraid.report.browsing import rows as rows_module
from unbraid.report.browsing.sample import random_ranks


def from_parquet(found):
    """A row for each response, in the table's order, with a column for each axis's number."""
    long = pl.read_parquet(found.report.with_name("assignments.parquet"))
    values = long.pivot("axis", index="sample_id", values="value")
    rows = long.unique("sample_id", maintain_order=True).join(
        values, "sample_id", maintain_order="left"
    )
    return rows.with_row_index("row")


def check_counts(shown, rows, has, scores):
    for answer, own in {"yes": rows.filter(has), "no": rows.filter(~has), "all": rows}.items():
        cells = {
            name: float(e.strip("%").replace(",", "") or "nan")
            for name, e in shown[0, answer].items()
        }
        assert len(own) and (cells["responses"], cells["prompts"]) == (
            len(own),
            own["prompt"].n_unique(),
        )
        assert answer == "all" or abs(cells["share"] - 100 * len(own) / len(rows)) <= 0.5
        for score in scores:
            assert cells[f"mean {score}"] == pytest.approx(own[score].mean(), rel=0.005)


@pytest.mark.parametrize("sampled", [False, True])
def test_counts_shares_and_scores_are_those_of_the_parquet_files(tab, found, sampled):
    groups = found("groups", sampled)
    rows = from_parquet(groups).filter(group="poems/2")
    tab.open(groups.report).click('.title[href="#axis/poems%2F2/1"]')
    has, scores = pl.col("1") == 1, ["passed", "cost"]
    check_counts(tab.counts(), rows, has, scores)
    tab.choose("model", "large")
    check_counts(tab.counts(), rows := rows.filter(model="large"), has, scores)
    tab.type("cost to", "2.5")
    check_counts(tab.counts(), rows := rows.filter(pl.col("cost") <= 2.5), has, scores)
    tab.choose("passed", "1")
    check_counts(tab.counts(), rows := rows.filter("passed"), has, scores)
    # The arrow keys only choose an axis, and the button adds it.
    tab.find('select[aria-label="Another axis"]').send_keys(Keys.DOWN, Keys.DOWN, Keys.UP)
    assert "axis.0" not in tab.address
    tab.click("#controls button", "Add")
    added = int(re.search(r"axis\.0=(\d)", tab.address)[1])
    check_counts(tab.counts(), rows := rows.filter(pl.col("0") == added), has, scores)
    assert tab.text("#status").startswith(f"{len(rows.filter(has))} of 640 responses match")
    assert set(tab.rows_shown()) <= set(rows.filter(has)["row"])
    tab.click("#conditions .chip:has(bdi) button[aria-label^='Remove passed']")
    tab.choose("model", "(empty)")
    rows = from_parquet(groups).filter(
        pl.col("model").is_null(), pl.col("cost") <= 2.5, pl.col("0") == added, group="poems/2"
    )
    check_counts(tab.counts(), rows, has, scores)


def test_both_sides_of_every_finding_are_counted_as_its_sentence_says(tab, found):
    runs = found("runs", sampled=True)
    tab.open(runs.report)
    findings = runs.comparison.changes.drop_nulls(["finding", "axis"]).to_dicts()
    for finding in findings:
        tab.visit(f"#finding/{finding['finding']}")
        counts = tab.counts()
        # Every prompt has as many responses as the others, so plain means are the finding's.
        means = sorted([finding["mean_before"], finding["mean_after"]], reverse=True)
        for side, mean in enumerate(means):
            if (side, "yes") in counts:
                has, every = (
                    int(counts[side, e]["responses"].replace(",", "")) for e in ("yes", "all")
                )
                assert has / every == pytest.approx(mean)
            else:
                assert float(counts[side, "all"]["mean words"]) == pytest.approx(mean, rel=0.005)
        assert tab.rows_shown()
    assert len(findings) > 3


def test_only_a_random_sample_is_called_random_and_the_rest_can_be_had(tab, found, monkeypatch):
    runs = found("runs", sampled=True)
    rows = from_parquet(runs).with_columns(rank=random_ranks(len(runs.by_response)))
    tab.open(runs.report, "#responses?is.run=run+3&from.step=12")
    own = rows.filter(pl.col("step") >= 12, run="run 3").sort("rank")
    held = {each["row"] for each in Unpacked(runs.report.read_text()).responses}
    random = [each in held for each in own["row"]].index(False)
    assert f"The first {random} are a random sample" in tab.text("#how-chosen")
    assert f"text of {len(held & set(own['row']))} of them" in tab.text("#status")
    while tab.each("#more"):
        tab.click("#more")
    assert tab.rows_shown()[:random] == own["row"][:random].to_list()
    assert tab.each("#not-random", "[...e.parentNode.children].indexOf(e)") == [random]
    tab.click("#the-rest summary")
    file, (*lines, last) = tab.download("#as-row-numbers"), tab.text("#the-rest code").splitlines()
    monkeypatch.chdir(runs.report.parent)
    exec("\n".join(lines).replace("~/Downloads/rows.csv", str(file)), names := {})
    assert sorted(eval(last, names)["response"]) == sorted(own["response"])
    tab.type("Text or id", "picture")
    assert "not of the whole table" in tab.text("#status")


def test_an_advantage_leads_to_its_own_group_where_groups_share_their_axes(tab, found, tmp_path):
    table = found("groups").by_response["prompt", "response", "group", "passed"]
    shared = unbraid.discover(table, scores="passed", settings={"use_groups": False})
    tab.open(shared.save(tmp_path / "shared") / "report.html")
    assert "In the group poems/2" in tab.texts(".gain")[0]
    tab.click("#highlights a", "In the group poems/2")
    assert tab.text("#status").startswith("320 of 640")


def test_a_column_of_many_different_numbers_is_filtered_exactly(tab, saved, monkeypatch):
    monkeypatch.setattr(rows_module, "MOST_LISTED", 5)
    rows = [
        {"response": str(n), "loss": None if n == 4 else n / 10, "id": 2**40 + n} for n in range(30)
    ]
    tab.open(
        saved(page_of([], rows, show=["loss", "id"]).html), "#responses?from.loss=0.3&to.loss=0.7"
    )
    assert sorted(tab.rows_shown()) == [3, 5, 6, 7]
    tab.type("id from", str(2**40 + 6))
    assert sorted(tab.rows_shown()) == [6, 7]


def test_downloads_hold_the_filtered_responses_and_text_stays_text(tab, saved):
    texts = ['=HYPERLINK("x") heap', '-1, "heap"\r\nand 😀 שלום', "@heap\u2028", "007 heap", "none"]
    rows = [{"prompt": "+p", "response": text, "=col": -n} for n, text in enumerate(texts)]
    tab.open(saved(page_of([yes_or_no(0, "heap")], rows, show=["=col"]).html), "#axis/0")
    records = [json.loads(e) for e in tab.download("#as-json-lines").read_bytes().splitlines()]
    assert [(e["response"], e["=col"], e["“heap” or not"]) for e in records] == [
        (text, -n, True) for n, text in enumerate(texts[:4])
    ]
    with tab.download("#as-csv").open(encoding="utf-8-sig", newline="") as file:
        records = list(csv.DictReader(file))
    assert [each["response"] for each in records] == [*(f"'{e}" for e in texts[:3]), "007 heap"]
    assert [(each["prompt"], each["'=col"]) for each in records[1:3]] == [
        ("'+p", "-1"),
        ("'+p", "-2"),
    ]


def test_the_axes_can_be_sorted_and_searched(tab, found):
    tab.open(found("steps").report)
    first = tab.texts(".title")
    tab.find("#sort").send_keys("share")
    shares = [
        max(map(int, re.findall(r"(\d+)%", e)))
        for e in tab.each(
            ".axis", "[...e.querySelectorAll('.percent')].map((p) => p.textContent).join()"
        )
    ]
    assert shares == sorted(shares, reverse=True) and sorted(tab.texts(".title")) == sorted(first)
    tab.find("#find").send_keys("TESTS have")
    assert 0 < len(tab.texts(".name")) < len(first)
    assert all("tests have" in each for each in tab.texts(".name"))
