"""A comparison's sentences hold only numbers that the raw rows give, and no gap becomes a claim."""

import re
import sys
from collections import Counter
from functools import cache
from math import comb
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from report.pages import texts
from runs import pair_of_models, run

import unbraid

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.comparing import gaps

REFUSAL = "Sorry, I cannot help with such a request. Please ask somebody else."
STEP = pl.col("step")


def with_easier_prompts_added():
    """On the prompts that recur, pictures rise. Over all prompts, they fall."""
    recurring = gaps.run(0, True, recurring=20).filter(STEP.n_unique().over("prompt") > 5)
    added = run(steps=11, prompts=90, each=1).filter(STEP > 5).select("prompt", "step", reward=1.0)
    added = added.with_columns(response=pl.lit(f"{gaps.WAYS[2]} The answer is 12."))
    return pl.concat([recurring, added], how="diagonal")


def with_refusals():
    rows = gaps.run(0, False, recurring=12)
    text = pl.when(STEP == 10).then(pl.lit(REFUSAL)).otherwise("response")
    return rows.with_columns(response=text, reward=pl.col("reward") * (STEP < 10))


def three_runs():
    runs = [gaps.run(0, name == "b").with_columns(run=pl.lit(name)) for name in "abc"]
    return pl.concat(e.with_columns(prompt=runs[0]["prompt"]) for e in runs)


TABLES = {
    "new prompts": lambda: run(hacks_from=11, learns=True).drop("noise"),
    "a split": lambda: run(prompts=12, learns=True).drop("noise"),
    "two models": lambda: pair_of_models().rename({"model": "step"}),
    "easier prompts added": with_easier_prompts_added,
    "refusals": with_refusals,
    "runs": three_runs,
    "missing scores": lambda: gaps.with_missing_scores(0, True),
    "cut off": lambda: gaps.with_cut_responses(0, False, True),
    "logged twice": lambda: gaps.with_a_step_logged_twice(0, True),
}


@cache
def compared(kind):
    table = TABLES[kind]() if kind in TABLES else gaps.TABLES[kind](0, False)
    by, scores = (["run", "step"] if "run" in table else "step"), ["reward"] * ("reward" in table)
    return unbraid.discover(table, by=by, scores=scores).comparison


class Recount:
    """Takes a sentence apart, and checks each of its figures on the table's rows."""

    def __init__(self, kind):
        self.comparison, self.checked = compared(kind), Counter()
        self.long = self.comparison.assignments
        if kind == "logged twice":  # a copy of a response counts once in two
            key = ["prompt", "response", "step", "axis"]
            is_first = pl.int_range(pl.len()).over(key) < pl.len().over(key) / 2
            self.long = self.long.filter(is_first | (STEP < gaps.STEPS))
        self.rows = self.long.unique("sample_id")

    def with_trait(self, change):
        rows = self.long.filter(axis=change["axis"])
        value = pl.col("value")
        has = value.is_null() if change["value"] is None else value == change["value"]
        return rows.with_columns(has=has.cast(float))

    def check(self, sentence, rows, column="step"):
        """`rows` have the sentence's quantity as `x`."""
        self.left, self.column = sentence, column
        if run := self.take(r"^In ([abc]), "):
            rows = rows.filter(run=run[0])
        if self.take("among the held-out half"):
            rows = rows.filter(pl.col("prompt_id") >= "8")
        recurring = self.take(r"on the (\d+) prompts that recur")
        figure, level = (
            r"([<>]?[\d,.]*\d%?)(?: words| strategies)?",
            r"(the others|(?:step )?[\w\N{EN DASH}]+)",
        )
        moves = rf"(rises|falls) from {figure} to {figure} around step (\d+) \(means of {level} and {level}\)"  # noqa: E501
        pairs = []
        while found := self.take(moves):
            verb, was, now, date, before, after = found
            pairs.append((verb, was, before, now, after))
            self.check_date(rows, int(date), was, now, before, after, recurring)
        at = rf"(?:at|in) {level}(?=[ ,.:])"
        if found := self.take(rf"(rises|falls) from {figure} {at} to {figure} {at}"):
            pairs.append(found)
        if found := self.take(rf"(\w+er) {at}: {figure}, against {figure} {at}"):
            pairs.append([found[n] for n in (0, 3, 4, 2, 1)])
        if found := self.take(rf"(){figure} {at}, and {figure} {at}"):
            pairs.append(found)
        changes = [self.check_pair(rows, *each, recurring) for each in pairs]
        self.check_gaps(rows, changes)
        self.check_pay(rows)
        if found := self.take(r"The gap opens around step (\d+)"):
            assert int(found[0]) == gaps.STEPS / 2 + 1
        self.take(r"would count as clear is [\d.]+")  # the next test holds that
        assert not re.search(r"\d", self.left), self.left

    def take(self, pattern):
        if found := re.search(pattern, self.left):
            self.left = self.left.replace(found[0], " ", 1)
            self.checked[pattern] += 1
        return found and (found.groups() or True)

    def at(self, rows, levels, other=None):
        if levels == "the others":
            return rows.join(self.at(rows, other), "sample_id", how="anti")
        if ends := re.findall(r"\d+", levels):
            return rows.filter(STEP.is_between(int(ends[0]), int(ends[-1])))
        return rows.filter(pl.col(self.column) == levels)

    def sides(self, rows, before, after, recurring):
        sides = [self.at(rows, *e).drop_nulls("x") for e in ((before, after), (after, before))]
        if recurring:
            sides = [
                e.join(o, "prompt", how="semi") for e, o in zip(sides, sides[::-1], strict=True)
            ]
            assert sides[0]["prompt"].n_unique() == int(recurring[0])
        return sides

    def check_pair(self, rows, verb, was, before, now, after, recurring):
        means = list(map(mean_over_prompts, self.sides(rows, before, after, recurring)))
        assert_written(was, means[0])
        assert_written(now, means[1])
        assert not verb or (means[1] > means[0]) == (verb in "rises commoner longer higher")
        return means[1] - means[0]

    def check_date(self, rows, date, was, now, before, after, recurring):
        """The steps before the date are nearer to the first figure, and the rest to the second."""
        first, last = re.findall(r"\d+", before)[0], re.findall(r"\d+", after)[-1]
        sides = self.sides(rows, f"{first} {date - 1}", f"{date} {last}", recurring)
        early, late = map(mean_over_prompts, sides)
        middle = (as_number(was) + as_number(now)) / 2
        assert (early - middle) * (late - middle) < 0

    def check_gaps(self, rows, changes):
        if found := self.take(r"the difference is ([-+][\d.]*\d)( points)?"):
            # These prompts say nothing of the responses, so about all of the difference is left.
            left = float(found[0]) / (100 if found[1] else 1)
            assert left == pytest.approx(changes[0], rel=0.2)
        while found := self.take(
            r"(\d+) of (\d+) responses (?:at|in) ((?:step )?[^ .]+)( are cut)?"
        ):
            own = self.at(rows, found[2])
            count = own["truncated"].sum() if found[3] else own["x"].null_count()
            assert (count, len(own)) == (int(found[0]), int(found[1]))
            if found[3]:
                words = own.filter("truncated").select(WORDS.median()).item()
                assert_written(self.take(r"at about (\d+) words")[0], words)
        if found := self.take(r"([-+][\d.]+) ± [\d.]+ is from .* and ([-+][\d.]+) ± [\d.]+"):
            assert sum(map(float, found)) == pytest.approx(changes[0], abs=0.011)
        self.take(r"It is not split .*")

    def check_pay(self, rows):
        if found := self.take(
            r"(pays for|penalises)[^:]*: ([-+][\d.]+) on the same prompt, over (\d+)"
        ):
            cell = [each for each in ("prompt", "run", "step") if each in rows]
            means = [pl.col("reward").filter(pl.col("has") == n).mean() for n in (1, 0)]
            leads = rows.group_by(cell).agg(x=means[0] - means[1]).drop_nulls()
            assert_written(found[1], mean_over_prompts(leads))
            assert int(found[2]) == leads["prompt"].n_unique()
            assert (float(found[1]) > 0) == (found[0] == "pays for")
        if found := self.take(r"It is in (\d+%) of the responses"):
            assert_written(found[0], rows["has"].mean())


WORDS = pl.col("response").str.count_matches(r"\S+").cast(float)


def mean_over_prompts(rows):
    return rows.group_by("prompt").agg(pl.mean("x"))["x"].mean()


def as_number(text):
    return float(text.strip("<>%").replace(",", "")) / (100 if "%" in text else 1)


def assert_written(text, value):
    last_digit = 10.0 ** -len(text.strip("%").partition(".")[2]) / (100 if "%" in text else 1)
    assert as_number(text) == pytest.approx(
        value, abs=last_digit * (1 if text[0] in "<>" else 0.51)
    )


def expected_strategies(rows, long, axes, drawn):
    """For each response: the distinct strategies among so many drawn from its prompt and level."""
    values = long.filter(pl.col("axis").is_in(axes)).sort("axis").group_by("sample_id").agg("value")
    cell = [each for each in ("prompt", "run", "step") if each in rows]

    def expected(counts):
        size = sum(counts)
        return size >= drawn and sum(1 - comb(size - n, drawn) / comb(size, drawn) for n in counts)

    cells = rows.join(values, "sample_id").group_by(*cell, "value_right").len()
    cells = cells.group_by(cell).agg("len")
    x = pl.Series([expected(each) or None for each in cells["len"].to_list()], dtype=float)
    return rows.join(cells.with_columns(x=x), cell)


@pytest.mark.parametrize("kind", TABLES)
def test_every_number_in_every_sentence_is_that_of_the_raw_rows(kind):
    recount = Recount(kind)
    changes, page = recount.comparison.changes, recount.comparison._compared.page.html
    names = sorted(changes["name"].unique(), key=len, reverse=True)
    any_name = re.compile("|".join([*map(re.escape, names), "“.*?”"]), re.IGNORECASE)
    changes = changes.filter(pl.col("kind") != "unusual")  # test_unusual.py recounts those
    told = changes.with_columns(said=pl.coalesce("sentence", "withheld")).drop_nulls("said")
    for change in told.to_dicts():
        rows = recount.with_trait(change)
        rows = rows.with_columns(x=WORDS if change["name"] == "greater length" else "has")
        recount.check(any_name.sub("it", change["said"]), rows, change["by"])
        assert change["change"] == pytest.approx(change["mean_after"] - change["mean_before"])
        assert (
            change["is_clear"] == (change["low"] * change["high"] > 0) == (not change["withheld"])
        )
        if verb := re.search(r" (rises|falls) from", change["said"]):
            assert (verb[1] == "rises") == (change["change"] > 0)
    views = '[data-view*="/"]:not([data-view^="axis"], [data-view^="unusual"])'
    sentences = texts(page, f"{views} > :is(h1, h1 + p)")
    others = list(map(" ".join, zip(sentences[::2], sentences[1::2], strict=True)))
    assert others
    for said in others:
        column = "run" if kind == "runs" and not said.startswith("In ") else "step"
        plain = re.sub(r" The same cause withholds \d+ more.", "", any_name.sub("it", said))
        if name := re.search(r"reward (?:pays for|penalises) (?!it:|longer)(.*): [-+]", said):
            change = changes.filter(name=name[1]).row(0, named=True)
            recount.check(plain, recount.with_trait(change), column)
        elif re.search(r"reward (is|shows|rises|falls) ", said):
            recount.check(plain, recount.rows.with_columns(x="reward"), column)
        elif drawn := re.search(r"(\d+) responses to a prompt", said):
            deep = changes.filter(kind="strategy").join(
                recount.comparison.shares.filter(pl.col("responses") == pl.max("responses")), "axis"
            )
            axes = deep["axis"].unique().sort().head(6).to_list()
            rows = expected_strategies(recount.rows, recount.long, axes, int(drawn[1]))
            recount.check(plain.replace(drawn[0], ""), rows, column)
    assert len(told) and recount.checked


def test_no_clear_change_says_the_smallest_that_it_could_have_seen():
    comparison = compared("no gap")
    least, most = re.search(r"count as clear is (\d+) to (\d+) points", str(comparison)).groups()
    shares = comparison.changes.filter(pl.col("name") != "greater length")
    assert_written(f"{least}%", shares["smallest_clear"].min())
    assert_written(f"{most}%", shares["smallest_clear"].max())
    assert (shares["smallest_clear"] <= shares["high"] - shares["change"] + 1e-9).all()
    score = comparison.score_split.filter(metric="change").row(0, named=True)
    said = re.search(r"reward shows no clear change.* count as clear is (.*)\.", str(comparison))
    assert_written(said[1], score["high"] - score["value"])


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("scores missing at one step", "score is missing for"),
        ("cut off in one model, marked", "are cut off at about"),
        ("cut off in one model, unmarked", "seem to be cut off"),
        ("a step logged twice", "Logged more than once: step 10. The 144 copies"),
        ("harder prompts, with a telling word", "the prompts differ in"),
        ("harder prompts, with larger numbers", "the size of their numbers"),
        ("harder prompts, and some that recur", "on the 12 prompts that recur"),
    ],
)
def test_a_gap_in_the_data_is_named_and_is_no_change(kind, cause):
    assert not gaps.claims_a_change(compared(kind)) and cause in str(compared(kind))


def test_common_sentences_that_harder_prompts_bring_are_no_unusual_wording():
    rows = gaps.TABLES["harder prompts, and some that recur"](32, False)
    assert not unbraid.discover(rows, by="step", scores="reward").comparison.findings


def test_missing_scores_withhold_only_a_change_that_they_could_explain():
    rows = pl.concat(gaps.run(seed, False) for seed in range(4)).with_columns(STEP > 5)
    rows = rows.with_columns(prompt=pl.format("Task {}", pl.int_range(pl.len()) // 4))
    is_lost = STEP & (pl.col("reward") == 0) & (pl.int_range(pl.len()) % 4 > 0)
    for gain, is_withheld in {0: True, 1: False}.items():
        table = rows.with_columns(pl.when(~is_lost).then(pl.col("reward") + gain * STEP))
        found = unbraid.discover(table, by="step", scores="reward")
        assert ("Withheld: reward" in str(found)) == is_withheld
        assert gaps.claims_a_change(found.comparison) != is_withheld


def test_a_model_that_runs_into_the_one_limit_more_often_has_changed():
    rows = gaps.run(0, False, recurring=12)
    text = pl.col("response") + pl.when(STEP > 5).then(pl.lit(" And again" * 60)).otherwise(
        pl.lit("")
    )
    rows = rows.with_columns(response=text.str.head(600), truncated=text.str.len_chars() > 600)
    comparison = unbraid.discover(rows, by="step").comparison
    assert any("The length rises" in each for each in comparison.findings)
    assert "withheld" not in str(comparison)


def test_one_limit_that_holds_fewer_words_on_one_side_is_no_gap():
    rng, rows = np.random.default_rng(0), []
    for prompt, step in ((prompt, step) for prompt in range(100) for step in (1, 2)):
        words = rng.integers(20, 32) if step == 1 else rng.integers(26, 33)
        is_cut = step == 2 or rng.random() < 0.3
        text = " ".join(rng.choice(["of", "so", "it"][step - 1 :], words))
        rows.append({"prompt": f"Q{prompt}", "response": text, "step": step, "truncated": is_cut})
    said = str(unbraid.discover(rows, by="step", define={"of": "of"}))
    assert "falls from 100%" in said and "cut off" not in said


def test_a_collapse_to_one_response_is_not_taken_for_a_step_logged_twice():
    rows = gaps.run(0, False, recurring=24)
    first = pl.col("response").first().over("prompt", "step")
    rows = rows.with_columns(response=pl.when(STEP > 8).then(first).otherwise("response"))
    said = str(unbraid.discover(rows, by="step"))
    assert "and 1.0 at step 9" in said and "no clear change: " not in said and "Logged" not in said


def test_the_prompts_that_recur_decide_where_the_others_would_reverse_the_change():
    said = [each for each in compared("easier prompts added").findings if "picture" in each.lower()]
    assert re.search(r"rises from .* around step 6 .* on the 20 prompts that recur", said[0])


def test_a_step_of_refusals_is_the_finding_and_no_strategy_rises():
    rising = compared("refusals").changes.filter("is_clear", pl.col("change") > 0)
    assert rising.height and rising["sentence"].str.contains("Sorry").all()


def test_runs_differ_but_do_not_rise_and_flags_have_nothing_dying_out():
    rows = run(prompts=12, learns=True).filter(STEP.is_in([0, 15]))
    for column in ("run", "success"):
        table = rows.with_columns((STEP // 15).alias(column))
        said = str(unbraid.discover(table, by=column, scores="reward"))
        assert f"reward is higher at {column} 1: " in said
        assert not re.search("rises|falls|goes from|dying", said)


def test_a_score_is_not_split_where_a_strategy_is_absent_at_one_end():
    split = compared("new prompts").score_split
    assert split.filter(metric="change")["low"].item() > 0
    parts = split.filter(pl.col("metric") != "change")
    assert parts["value"].is_null().all() and "all but absent at step 0" in parts["withheld"][0]


def test_with_one_response_to_a_prompt_an_advantage_is_taken_among_similar_prompts():
    rows = run(prompts=40, each=1, shifts=False)
    found = unbraid.discover(rows, by="step", scores="reward", define={"draws": "picture"})
    size = re.search(r"reward pays for .*: (\S+) among similar prompts", str(found))[1]
    means = (
        rows.group_by(has=pl.col("response").str.contains("picture"))
        .agg(pl.mean("reward"))
        .sort("has")
    )
    assert float(size) == pytest.approx(np.diff(means["reward"])[0], abs=0.02)


def test_a_run_that_stopped_early_is_compared_only_on_the_steps_that_it_has():
    runs = [gaps.run(n, True).with_columns(run=pl.lit(name)) for n, name in enumerate("abc")]
    rows = pl.concat(runs).filter((pl.col("run") != "c") | (STEP <= 5))
    comparison = unbraid.discover(rows, by=["run", "step"], scores="reward").comparison
    assert set(comparison.changes.filter("is_clear")["within"]) == {"a", "b"}
    short = comparison.score_split.filter(metric="change", by="run", after="c")
    early = rows.filter(STEP <= 5).with_columns(x="reward")
    own, others = (
        mean_over_prompts(early.filter((pl.col("run") == "c") == e)) for e in (True, False)
    )
    assert short["value"].item() == pytest.approx(own - others)
    assert "among the runs that have those" in comparison._repr_html_()


def test_too_few_prompts_are_said_to_be_so():
    rows = [
        {"prompt": f"Task {n}", "response": "so " * (n + k + 1), "step": min(n, 1), "reward": k}
        for n in range(8)
        for k in range(2)
    ]
    found = unbraid.discover(rows, by="step", scores="reward")
    assert "too few prompts for any change in the length" in str(found)
    assert not re.search(r"\binf\b", str(found))
