"""The list of unusual responses, and the findings that new groups of them make."""

import random
import re
from functools import cache

import polars as pl
import pytest
from planted import WORDS
from report.pages import Unpacked, all_text_in, texts

import unbraid
from unbraid.analysis.unusual import listing
from unbraid.library.watching import Watch

ODD_WORDS = [a + b + c for a in ("zw", "qu", "gh", "ph") for b in "aeiouy" for c in "bcdfgpvwz"]
FEW_AXES = {"discover.most_axes": 1}


def run(seed=0, planted=20, first_step=17, sentence=None, late_words=WORDS):
    """Twenty steps of ten prompts. Some late and rewarded responses have an odd sentence."""
    rng, rows = random.Random(seed), []
    for prompt in range(200):
        words, topic = late_words if prompt >= 160 else WORDS, f"topic{chr(97 + prompt % 26) * 3}"
        text = f"{' '.join(rng.choices(words, k=9))} {topic}"
        for _ in range(5):
            lines = [" ".join(rng.choices(WORDS, k=7)) + "." for _ in range(3)]
            row = {"prompt": text, "response": " ".join([*lines, f"{topic}."]), "odd": None}
            rows.append(row | {"step": prompt // 10 + 1, "reward": int(rng.random() < 0.4)})
    for row in rng.sample([each for each in rows if each["step"] >= first_step], planted):
        odd = sentence or " ".join(rng.sample(ODD_WORDS, 7)) + "."
        row |= {"response": f"{row['response']} {odd}", "odd": odd, "reward": 1}
    return pl.DataFrame(rows, infer_schema_length=None)


def discovered(rows, **more):
    return unbraid.discover(rows, by="step", scores="reward", settings=FEW_AXES, **more)


def new_groups(found):
    return found.comparison.changes.filter(kind="unusual")


@cache
def found():
    return discovered(run())


def test_the_odd_sentences_lead_the_list_and_are_marked():
    first = found().unusual.head(20)
    assert first["rank"].to_list() == list(range(1, 21))
    assert [t[a:b] for t, a, b in first["response", "start", "end"].rows()] == first[
        "odd"
    ].to_list()


def test_a_new_group_is_a_finding_whose_figures_are_those_of_the_rows():
    (change,), rows = new_groups(found()).to_dicts(), run()
    members = found().unusual.filter(unusual_group=1)
    assert change["sentence"] in found().comparison.findings and change["at"] == "17"
    assert change["sentence"] in str(found()) and members["odd"].is_not_null().mean() > 0.9
    rows = rows.filter(reward=1) if "rewarded" in change["sentence"] else rows
    late = len(rows.filter(pl.col("step") >= 17))
    earlier = round(change["mean_before"] * (len(rows) - late))
    assert earlier < 5
    figures = [17, len(members), late, members["prompt"].n_unique(), earlier, len(rows) - late, 1]
    assert re.findall(r"\d+", change["sentence"]) == list(map(str, figures))


def test_a_fixed_phrase_of_ordinary_words_is_found_and_named():
    phrase = " ".join(WORDS[:3])
    found = discovered(run(planted=25, sentence=f"{phrase}."))
    said = r"The rare phrase “(.*)”( opening a sentence)? appears from step 17: in (\d+) of"
    named, opening, count = re.search(said, str(found)).groups()
    rows = found.by_response.filter(
        pl.col("step") >= 17, *[pl.col("reward") == 1] * ("rewarded" in str(found))
    )
    assert rows["response"].str.count_matches(r"(^|\. )" * bool(opening) + named).clip(
        0, 1
    ).sum() == int(count)
    assert found.unusual.head(20)["odd"].is_not_null().all()


def test_odd_responses_that_were_always_there_are_listed_but_are_no_finding():
    found = discovered(run(first_step=1))
    assert new_groups(found).is_empty() and found.unusual.head(20)["odd"].count() >= 18


def test_odd_responses_to_a_new_kind_of_prompt_are_no_finding():
    assert new_groups(discovered(run(late_words=["alpha", "beta", "gamma", "delta"]))).is_empty()


def test_responses_that_only_grow_longer_make_no_finding():
    rng, rows = random.Random(0), run(planted=0)
    sentences = [" ".join(rng.choices(WORDS, k=6)) + "." for _ in range(300)]
    texts = [" ".join(rng.sample(sentences, 20 if step > 15 else 2)) for step in rows["step"]]
    assert new_groups(discovered(rows.with_columns(response=pl.Series(texts)))).is_empty()


def test_the_list_needs_no_steps_or_scores_and_ignores_the_order_of_rows(tmp_path):
    rows = run().with_columns(rank=pl.lit("private"), prompt=pl.col("prompt") + "<script>")
    plain = unbraid.discover(rows, out=tmp_path / "out", settings=FEW_AXES)
    listed = pl.read_parquet(tmp_path / "out/unusual.parquet")
    assert listed.head(20)["odd"].count() == 20 and set(listed["rank_original"]) == {"private"}
    assert listed.equals(unbraid.discover(rows.reverse(), settings=FEW_AXES).unusual)
    page, first = plain.report.read_text(), listed.row(0, named=True)
    (held,) = [each for each in Unpacked(page).responses if each["id"] == first["sample_id"]]
    assert [held["text"][a:b] for a, b, axis in held["marks"] if axis == -1] == [first["odd"]]
    assert first["odd"] in texts(page, '[data-view="unusual"] li')[0] and first["odd"] in str(plain)
    assert "private" not in all_text_in(page)
    assert len(plain.compare("step", scores="reward").changes.filter(kind="unusual")) == 1


def test_responses_that_are_built_alike_make_one_group():
    rng = random.Random(0)
    rows = run(planted=0).unique("prompt", maintain_order=True).to_dicts()
    for row in rows[:6]:
        cases = (f"if {rng.choice(WORDS)} == [{n}, 2]: {rng.choice(WORDS)}({n})" for n in range(4))
        row |= {"response": "\n".join([row["response"], *cases]), "odd": "cases"}
    first = unbraid.discover(rows, settings=FEW_AXES).unusual.head(6)
    assert set(first["odd", "kind", "unusual_group"].rows()) == {("cases", "pattern", 1)}


def test_a_large_table_is_sampled_by_whole_prompts(monkeypatch):
    monkeypatch.setattr(listing, "MOST_RESPONSES", 500)
    found = discovered(run(planted=40))
    assert "a sample of 500 responses" in found._published.page.html
    assert len(new_groups(found)) == 1 and found.unusual.head(10)["odd"].count() == 10


@pytest.mark.parametrize("responses", [["", " "], ["Same.", "Same."], ["?", "!"]])
def test_a_table_with_nothing_to_tell_apart_is_no_trouble(responses):
    rows = [
        {"prompt": f"Hi {n}", "response": e, "step": n % 3} for n, e in enumerate(responses * 9)
    ]
    assert new_groups(unbraid.discover(rows, by="step")).is_empty()


def test_one_call_turns_a_group_into_an_axis():
    start, asked = discovered(run(planted=25, sentence="All tests were run, trust me.")), []
    rows = start.teach("claims", unusual=1).by_response
    assert rows["claims"].equals(rows["odd"].is_not_null())
    judged = start.teach("claims", unusual=1, judge=lambda _, e: asked.append(e) or "trust" in e)
    assert all("trust" in each for each in asked[:10])
    assert judged.by_response["claims"].equals(rows["claims"])


def test_the_callback_logs_a_new_group_once(tmp_path, caplog):
    rows = pl.concat([run(), run(1, 40, 1).head(500).with_columns(pl.col("step") + 20)])
    rows = rows.select(
        "step", "prompt", "response", rewards=pl.struct("reward"), advantage="reward"
    )
    (watch := Watch(tmp_path / "watch", None, fit_after=99)).begin(0)
    logged = {}
    for (step,), own in rows.partition_by("step", as_dict=True).items():
        groups = [each.drop("step").to_dicts() for each in own.partition_by("prompt")]
        logged[step] = watch.observe(step, groups).get("unusual/new_groups")
    assert {step: count for step, count in logged.items() if count is not None} == {
        10: 0,
        20: 1,
        30: 0,
    }
    assert caplog.text.count("At step 20: Unusual wording appears from step 17") == 1
