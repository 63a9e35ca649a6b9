"""`unbraid.discover` without a folder, and all that its result does."""

import html
import os
import re
import sys

import polars as pl
import pytest
from checkout import python
from planted import planted
from sklearn.metrics import adjusted_rand_score
from support import ROOT

import unbraid
from unbraid.axes.readers.base import Batch
from unbraid.cli import main

ROWS = planted().with_columns(
    reward=pl.col("method") == 0, rating=pl.when(pl.col("opening") < 2).then(pl.col("check") + 2)
)
OTHER = planted(60, each=1, seed=1)


def is_long(prompt, response):
    return len(response) > 400


DEFINE = {"picture": r"<b>a \w+", "long": is_long, "rated": "column:rating"}


@pytest.fixture(scope="module")
def found():
    return unbraid.discover(ROWS, scores="reward", define=DEFINE, cores=1)


@pytest.fixture(scope="module")
def method(found):
    return found.axes.filter(pl.col("value_name").str.contains("draw"))["axis"].item()


def values(assignments, name):
    return assignments.filter(axis_name=name)["value_name"].to_list()


def test_it_writes_nothing_and_needs_neither_torch_nor_snakemake(tmp_path):
    absent = ["torch", "transformers", "snakemake", "matplotlib", "yaml", "pandas", "sympy"]
    program = f"""
import os, sys, tempfile
class Absent:
    def find_spec(self, name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
tempfile.tempdir = os.getcwd()
sys.addaudithook(lambda event, a: event == "open" and "w" in str(a[1]) and print("wrote", a[0]))
import planted, unbraid
found = unbraid.discover(planted.planted(), scores="check")
print(found, len(found.apply(planted.planted(3, each=1))), "#axis/1" in found._repr_html_())
"""
    path = os.pathsep.join(map(str, [ROOT / "src", ROOT / "tests"]))
    said = python("-B", "-c", program, folder=tmp_path, path=path)
    assert "Found: 2 axes" in said and said.endswith("12 True\n")
    assert "wrote" not in said and not list(tmp_path.iterdir())


def test_a_command_that_needs_the_full_install_says_so_in_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr("unbraid.extras.find_spec", lambda name: None)
    for line in ("run --model m --prompts p --out", "generate --prompt p", "export --out x"):
        monkeypatch.setattr(sys, "argv", ["unbraid", *line.split(), str(tmp_path / "out")])
        with pytest.raises(SystemExit, match=r"^[^\n]* pip install 'unbraid\[full\]'$"):
            main()


def test_it_shows_itself_as_text_and_as_a_page_in_a_frame_of_its_own(found):
    assert repr(found).startswith("Found: 2 axes") and found.report is None
    frame = re.fullmatch(
        r'<iframe sandbox="allow-scripts allow-downloads" srcdoc="([^"<]*)" [^>]*></iframe>',
        found._repr_html_(),
    )
    assert html.unescape(frame[1]) == found._published.page.html and "&amp;lt;b&amp;gt;" in frame[1]


def test_applying_gives_the_fitted_table_its_own_values_again(found):
    assert found.apply(ROWS).drop("split").equals(found.assignments.drop("split"))


def test_the_axes_hold_on_another_table_with_one_response_to_a_prompt(found, method, caplog):
    applied = found.apply(OTHER.rename({"response": "said"}), response_column="said")
    assert adjusted_rand_score(OTHER["method"], applied.filter(axis=method)["value"]) == 1
    assert set(values(applied, "rated")) == {None} and "No row has 'rating'" in caplog.text


def test_a_defined_axis_has_its_values_rates_and_payoff(found):
    expected = {
        "picture": ["yes" if each == 2 else "no" for each in ROWS["method"]],
        "long": ["yes" if is_long("", each) else "no" for each in ROWS["response"]],
        "rated": [each and f"rated {each}" for each in ROWS["rating"]],
    }
    for name, own in expected.items():
        assert values(found.assignments, name) == own
        for value, share in found.axes.filter(axis_name=name)["value_name", "share"].rows():
            assert share == own.count(value) / (len(own) - own.count(None))
    assert found.axes.filter(source="defined")["axis"].unique().to_list() == [4, 5, 6]
    lead = found.payoff.filter(axis=4, axis_value=1, metric="advantage", prompts="all")
    assert lead["value"].item() == pytest.approx(-0.5, abs=0.1)


def test_a_classifier_reads_a_columns_axis_where_a_model_has_written_the_response(found):
    fitted = found._published.results.fitted
    batch = Batch(OTHER, fitted.groups["default"].vocabulary)
    (axis,) = [each for each in fitted.of("default") if each.name == "rated"]
    accuracy = (axis.read(batch).argmax(1) == OTHER["check"].to_numpy()).mean()
    assert accuracy > 0.9 and axis.stand_in_accuracy == pytest.approx(accuracy, abs=0.1)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ({"x": "(a"}, "not a regular expression"),
        ({"x": "column:nowhere"}, "no response has a value"),
        ({"x": lambda prompt, response: len(response)}, "an axis may have 20"),
        ({"x": lambda response: True}, "It must take any"),
        ({"7": "a"}, "cannot be the name"),
    ],
)
def test_a_bad_definition_is_named(define, message):
    with pytest.raises(unbraid.UserError, match=message):
        unbraid.discover(ROWS, define=define)


def test_values_are_merged_and_dropped_everywhere_alike(found, method):
    before = found.assignments.filter(axis=method)["value"]
    shares = found.axes.filter(axis=method)["share"]
    merged = found.named({method: {"way": ["a", "b", "a"]}, 3: "drop"})
    assert values(merged.assignments, "way") == ["aba"[each] for each in before]
    assert merged.axes.filter(axis=method)["share"].to_list() == [shares[0] + shares[2], shares[1]]
    assert set(merged.payoff.filter(axis=method)["axis_value"]) == {0, 1}
    assert 3 not in merged.assignments["axis"] and 3 not in merged.payoff["axis"]
    dropped = merged.named({method: {"way": ["drop", "b", "c"]}})
    assert values(dropped.apply(ROWS), "way") == [[None, "b", "c"][each] for each in before]
    assert set(dropped.payoff.filter(axis=method)["axis_value"]) == {0, 1}


def test_spans_mark_each_value_and_follow_merges_and_drops(found, method):
    def marked(result, **which):
        both = result.spans.join(result.assignments, ["sample_id", "axis", "value"]).filter(**which)
        assert both["method"].equals(both["method_right"], check_names=False)
        text = pl.col("response").str.slice("start", pl.col("end") - pl.col("start"))
        return set(both.select(text, "value").rows())

    assert marked(found, axis_name="picture") == {("<b>a picture", 1)}
    (sentence, value), *_ = marked(found, axis=method, method=1)
    assert sentence == "Try each candidate in"
    names = ["same" if n == value else "drop" for n in range(3)]
    merged = found.named({method: {"way": names}, "picture": "drop"})
    assert marked(merged, axis=method) == {(sentence, 0)} and 4 not in merged.spans["axis"]


def test_what_is_saved_loads_whole_and_runs_no_function_unasked(found, method, tmp_path):
    named = found.named({method: {"way": ["a", "b", "a"]}})
    folder = named.save(tmp_path / "saved")
    loaded = unbraid.load_axes(folder, define={"long": is_long})
    for table in ("axes", "assignments", "payoff"):
        assert getattr(loaded, table).equals(getattr(named, table))
    assert loaded.apply(OTHER).equals(named.apply(OTHER)) and repr(loaded) == repr(named)
    assert loaded.report == named.report == folder / "report.html"
    with pytest.raises(unbraid.UserError, match="--define long="):
        unbraid.load_axes(folder).apply(OTHER)
    with pytest.raises(unbraid.UserError, match="overwrite=True"):
        found.save(folder)
    loaded.named({method: "again"}).save(folder, overwrite=True)
    assert "again" in unbraid.load_axes(folder).axes["axis_name"]


def test_the_command_applies_saved_axes_and_replaces_nothing_else(found, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (plain := found.named({"long": "drop"})).save("saved")
    OTHER.write_csv("other.csv")
    ROWS.write_ndjson("rows.jsonl")

    def apply(line):
        monkeypatch.setattr(sys, "argv", ["unbraid", "apply", "saved", *line.split()])
        main()

    apply("other.csv --out new")
    assert pl.read_parquet("new/assignments.parquet")["value"].equals(plain.apply(OTHER)["value"])
    assert {e.name for e in (tmp_path / "new").glob("[!.]*")} == {
        "assignments.parquet",
        "spans.parquet",
    }
    assert set(pl.read_parquet("new/spans.parquet")["method"]) == set("012")
    with pytest.raises(SystemExit, match="another table"):
        apply("rows.jsonl --out new")
    with pytest.raises(SystemExit, match="did not write"):
        apply("rows.jsonl --out saved --overwrite")
