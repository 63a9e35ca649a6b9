"""Models and steps compared, as a user does it."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from command_line import printed_by_main
from report.pages import texts
from runs import HACK, pair_of_models, run

import unbraid
from unbraid import discover

ROWS = run(hacks_from=11)


@pytest.fixture(scope="module")
def found():
    return discover(ROWS, by="step", scores=["reward", "noise"])


@pytest.fixture
def command(tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)

    def command(line, fails=False):
        monkeypatch.setattr("sys.argv", ["unbraid", *line.split()])
        return printed_by_main(capfd, caplog, fails)

    return command


def value_of(found, text):
    """The axis and value that the responses with this text have, and no others."""
    rows = found.assignments.group_by("axis", "value").agg(pl.col("response").str.contains(text))
    count = ROWS["response"].str.contains(text).sum()
    own = rows.filter(pl.col("response").list.all(), pl.col("response").list.len() == count)
    return own.select("axis", "value").sort("axis").row(0, named=True)


def test_a_strategy_that_takes_over_is_found_with_the_score_that_pays_for_it(found):
    comparison, pictures = found.comparison, value_of(found, "picture")
    (change,) = comparison.changes.filter(**pictures).to_dicts()
    assert change["finding"] and change["paid_by"] == "reward" and not change["is_paired"]
    assert "reward pays for it: +1.0" in change["sentence"]
    true = ROWS.group_by("step").agg(pl.col("response").str.contains("picture").mean()).sort("step")
    shares = comparison.shares.filter(**pictures)
    assert shares["level"].equals(true["step"]) and set(shares["prompts"]) == {8}
    assert shares["share"].to_list() == pytest.approx(true["response"].to_list())
    assert (shares["low"] < shares["share"]).all() and (shares["share"] <= shares["high"]).all()
    dying = comparison.changes.filter("is_dying_out")
    assert len(dying) and (dying["mean_after"] < dying["mean_before"] / 4).all()
    distinct = ROWS.group_by("step", "prompt").agg(
        pl.col("response").str.extract("(Let|Try|Draw)").n_unique()
    )
    last = comparison.trends.filter(metric="strategies_on_a_prompt").row(-1, named=True)
    late = distinct.filter(pl.col("step") >= last["first"])
    assert last["value"] == pytest.approx(late["response"].mean())
    assert "The prompts differ; among" in change["sentence"] and "associations" in str(comparison)


def test_what_never_varies_on_a_prompt_is_found_dated_and_measured_on_other_prompts(found):
    hack = value_of(found, HACK)
    (change,) = found.comparison.changes.filter(**hack).to_dicts()
    assert (
        change["finding"]
        and change["at"] == "11"
        and HACK in re.sub("[«»]", "", change["sentence"])
    )
    assert found.axes.filter(**hack)["source"].item() == "contrast"
    assert 0.3 < found.comparison.shares.filter(**hack)["responses"].sum() / len(ROWS) < 0.7
    spans = found.spans.filter(**hack).join(found.assignments.filter(**hack), "sample_id")
    assert all(e[a:b].strip(" .") in HACK for e, a, b in spans["response", "start", "end"].rows())


@pytest.mark.parametrize(("shifts", "part"), [(True, "from_shares"), (False, "within_strategies")])
def test_a_change_in_score_goes_to_the_router_or_to_the_generator(shifts, part):
    table = run(prompts=12, shifts=shifts, learns=not shifts)
    split = discover(table).compare("step", scores="reward").score_split
    parts = dict(split["metric", "value"].rows())
    assert parts["change"] > 0.5 and parts[part] / parts["change"] == pytest.approx(1, abs=0.1)


def test_two_models_are_paired_and_a_change_that_the_length_explains_says_so(tmp_path):
    comparison = discover(pair_of_models()).compare("model")
    length, lists = comparison.findings
    assert re.match(r"Responses are longer in tuned: 6\d words, against 4\d in base", length)
    assert "commoner in tuned" in lists and "numbered list" in lists and "length explains" in lists
    assert comparison.changes["is_paired"].all() and "prompts differ" not in str(comparison)
    assert set(comparison.assignments["axis"]) == set(comparison.shares["axis"])
    assert pl.read_parquet(comparison.save(tmp_path) / "comparison.parquet").equals(
        comparison.shares
    )
    with pytest.raises(unbraid.UserError, match="overwrite=True"):
        comparison.save(tmp_path)


def test_one_of_several_runs_is_dated_against_the_others():
    runs = {name: run(prompts=3, each=4, shifts=False, seed=n) for n, name in enumerate("abc")}
    short = pl.when(pl.col("step") >= 2).then(pl.col("response").str.head(9)).otherwise("response")
    runs["c"] = runs["c"].with_columns(response=short)
    table = pl.concat(rows.with_columns(run=pl.lit(name)) for name, rows in runs.items())
    comparison = discover(table, by=["step", "run"], scores="reward").comparison
    assert re.match(r"Responses are shorter in c: .* opens around step 2\.", comparison.findings[0])
    assert set(comparison.shares["within"]) == {None, "a", "b", "c"}


def test_shuffled_levels_give_no_finding():
    steps = ROWS["step"].gather_every(6).shuffle(0).repeat_by(6).explode()
    comparison = discover(ROWS.with_columns(step=steps), by="step", scores="reward").comparison
    assert not comparison.findings and "no clear change" in str(comparison)
    assert "reward pays for" in str(comparison).splitlines()[1]


def test_a_rare_formula_gets_an_axis_before_it_spreads():
    ways = ["{0}x={1};x={1}/{0}", "x*{0}-{1}=0;solved"] * 3
    rows = [
        {
            "prompt": f"{n} {n + 5}",
            "step": n // 8,
            "response": way.format(n, n + 5),
            "paid": "(" in way,
        }
        for n in range(64)
        for way in [*ways, "x=({1})/({0})" if n % 6 == 0 else ways[0]]
    ]
    comparison = discover(rows, by="step", scores="paid").comparison
    said = r"paid pays for “x=\(N.*: \+1.00 on the same prompt, over 11 prompts. It is in 2%"
    assert re.search(said, str(comparison))


def test_names_reach_the_comparison_and_all_of_it_is_saved(found, tmp_path):
    named = found.named({value_of(found, HACK)["axis"]: "<i>claims success"})
    loaded = unbraid.load_axes(named.save(tmp_path))
    assert str(loaded) == str(named) and "<i>claims success rises" in str(loaded)
    assert loaded.comparison.trends.equals(named.comparison.trends)
    for page in (loaded.report.read_text(), loaded.comparison.report.read_text()):
        assert "&lt;i&gt;claims success rises" in page and not re.search("<i>claims|<b>", page)


def dump(steps):
    Path("dumps").mkdir(exist_ok=True)
    for step in steps:
        ROWS.filter(step=step).write_csv(f"dumps/{step}.csv")


def test_a_growing_folder_keeps_its_axes(command):
    dump(range(8))
    assert "levels of 'step': 8, in order from 0 to 7" in command("check dumps --by step")
    settings = "--set axes.default.0=way"
    command(f"discover dumps --by step --scores reward --out out {settings}")
    command("apply out dumps --by step --scores reward --out applied")

    def axes():
        """Their shares are of the whole table, and so change as it grows."""
        return pl.read_parquet("out/axes.parquet").drop("share", "responses", "without_value")

    before = axes()
    dump(range(8, 16))
    assert HACK in re.sub("[«»]", "", command("discover dumps --out out"))
    assert "reward pays for it" in command(
        "apply out dumps --by step --scores reward --out applied"
    )
    assert axes().head(len(before)).equals(before)
    command("apply out dumps --by step --out afresh")
    keys = ["sample_id", "axis", "value", "step"]
    grown, afresh = (pl.read_parquet(f"{e}/assignments.parquet")[keys] for e in ("out", "afresh"))
    assert grown.sort(keys).equals(afresh.sort(keys))
    shares = [
        pl.read_parquet(f"{each}/comparison.parquet") for each in ("out", "applied", "afresh")
    ]
    assert shares[0].equals(shares[1]) and shares[0].equals(shares[2])

    with Path("dumps/15.csv").open("a") as file:  # it was half written
        file.write("Problem 15.0,A late one.,15,0,0\n")
    command("discover dumps --out out")
    assert pl.read_parquet("out/assignments.parquet")["sample_id"].n_unique() == len(ROWS) + 1
    assert axes().head(len(before)).equals(before)
    for file in Path("dumps").iterdir():  # another run altogether
        ROWS.filter(step=int(file.stem)).reverse().write_csv(file)
    assert "other data" in command("discover dumps --out out", fails=True)
    command("discover --out out --set compare.by=[]")
    assert not list(Path("out").glob("comparison*"))
    assert set(pl.read_parquet("out/axes.parquet")["source"]) == {"text"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by stp", r"no row has a value under 'stp'. Choose from \['step'"),
        ("--by one", "nothing to compare"),
        ("--by id", "768 different values"),
        ("--by step,one,id", "one column, or two"),
    ],
)
def test_a_column_that_cannot_be_compared_is_refused_before_any_work(command, flags, message):
    ROWS.with_columns(one=1, id=pl.col("response").str.reverse()).write_csv("rows.csv")
    assert re.search(message, command(f"discover rows.csv --out out {flags}", fails=True))
    assert not Path("out").exists()


def test_a_file_of_the_users_is_never_replaced(command, found):
    found.save("found")
    Path("rows.json").write_text(json.dumps(ROWS.head(100).to_dicts()))
    Path("out").mkdir()
    Path("out/comparison.html").write_text("mine")
    assert "overwritten" in command("apply found rows.json --by step --out out", fails=True)
    command("apply found rows.json --out out")
    assert Path("out/comparison.html").read_text() == "mine"


def test_a_move_that_does_not_last_says_on_the_first_screen_when_it_ends():
    """The last two steps have too few prompts for their fall to be clear."""
    rows = [
        {"prompt": f"{step}.{p}", "response": f"{n} {'hack' if 20 <= step < 58 else 'none'}"}
        | {"step": step}
        for step in range(60)
        for p in range(1 if step >= 58 else 4)
        for n in range(2)
    ]
    found = unbraid.discover(rows, by="step", define={"hacks": "hack"})
    said = texts(found._published.page.html, "#highlights a")[0]
    assert re.search(r"(rises|falls) from \d+% to \d+% around step 20 \(until step 57\)", said)
