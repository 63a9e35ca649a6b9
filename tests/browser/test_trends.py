"""A point on a comparison's plot leads to its responses."""

import polars as pl
from runs import HACK, pair_of_models, run

import unbraid

HOSTILE = "</script><img src=x onerror=alert(1)>"


def page_of(table, tmp_path, **options):
    comparison = unbraid.discover(table, **options).comparison
    return (comparison.save(tmp_path / "saved") / "comparison.html").read_text(encoding="utf-8")


def test_a_point_shows_responses_before_and_after_with_the_change_marked(visit, tmp_path):
    tab = visit(page_of(run(hacks_from=11), tmp_path, by="step", scores="reward"))
    finding = tab.locator(".item", has=tab.locator("h3", has_text="“all tests have passed”")).first
    finding.locator(".point").last.click()
    before, after = (tab.locator(f"#reader .side > .{each}") for each in ("v1", "v0"))
    assert before.count() == 3 and all(
        "step: 0" in e and HACK not in e for e in before.all_inner_texts()
    )
    for each in after.all_inner_texts():  # the last point stands for two steps
        assert (
            "step 14\u201315" in each
            and ("step: 14" in each or "step: 15" in each)
            and HACK in each
        )
    assert after.locator("mark").count() >= 3 and not before.locator("mark").count()
    tab.click("#close")
    advantages = tab.locator(".plot", has_text="advantage").first
    advantages.locator(".point").nth(5).press("Enter")
    assert tab.locator("#reader section > .prompt").count() == 3
    assert all("Lacks it" in each for each in before.all_inner_texts())


def test_models_are_shown_on_one_prompt_and_text_stays_text(visit, tmp_path):
    table = pair_of_models().with_columns(pl.col("prompt", "response", "model") + HOSTILE)
    tab = visit(page_of(table.rename({"model": HOSTILE}), tmp_path, by=HOSTILE))
    assert f"longer in tuned{HOSTILE}" in tab.inner_text("#findings")
    tab.locator("#finding-1 .level").first.click()
    prompts = tab.locator("#reader section > .prompt").all_inner_texts()
    assert len(prompts) == 3 and all(each.endswith(HOSTILE) for each in prompts)
    assert not tab.locator("img").count()
