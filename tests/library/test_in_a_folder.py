"""A table of responses searched in a folder, and what a user runs into on the way."""

import json
import re
import shutil

import polars as pl
import pytest
import yaml
from command_line import printed_by_main
from planted import planted
from report.pages import Unpacked
from sklearn.metrics import adjusted_rand_score
from support import ROOT

import unbraid
from unbraid.library.lock import locked
from unbraid.pipeline.model_names import model_names
from unbraid.pipeline.plan import Plan
from unbraid.pipeline.stages import assign_axis, encode_responses
from unbraid.settings.validation import resolve
from unbraid.storage.tables import read_rows, read_settings

ROWS = planted().with_columns(value=pl.lit("mine"))
MODEL = ROOT / "results/published/full/base"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my work")
    ROWS.write_ndjson(folder / "set{a}.jsonl")
    (folder / "mine{b}.py").write_text(
        "f = lambda x, y: 'equation' if 'equation' in y else 'other'"
    )
    settings = {"labeller": f"{folder}/mine{{b}}.py:f"}
    return unbraid.discover(folder / "set{a}.jsonl", out=folder / "out", settings=settings)


@pytest.fixture
def command(result, tmp_path, monkeypatch, capfd, caplog):
    """In a copy of that folder. It returns all that is printed."""
    shutil.copytree(result.report.parent, tmp_path / "out", symlinks=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")

    def command(verb, *arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["unbraid", verb, "--out", "out", "-c1", *arguments])
        return printed_by_main(capfd, caplog, fails)

    return command


def test_every_response_has_a_value_on_each_axis_and_keeps_its_columns(result):
    (axis,) = result.axes.filter(pl.col("value_name").str.contains("draw"))["axis"]
    rows = result.assignments.filter(axis=axis)
    assert rows.select("prompt", "response", "method").equals(
        ROWS.select("prompt", "response", "method")
    )
    assert adjusted_rand_score(rows["method"], rows["value"]) == 1
    assert rows["probability"].min() > 0.9 and set(rows["value_original"]) == {"mine"}
    assert len(result.assignments) == 4 * len(ROWS)
    assert result.axes.group_by("axis").agg(pl.sum("share"))["share"].to_list() == pytest.approx(
        [1] * 4
    )
    metrics = pl.read_csv(result.report.with_name("axis_metrics.csv"))
    purity = dict(
        metrics.filter(truth="equation", metric="purity").select("method", "value").rows()
    )
    assert purity["axes"] == pytest.approx(1) and purity["chance"] < 0.8


def test_the_page_stands_alone_and_keeps_text_as_text(result):
    page = result.report.read_text()
    assert "2 axes, and 2 more" in page and "</mark>" in page
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert not re.findall(r'(?:src|href)="[^#]', page)


def test_what_is_stored_is_what_ran_and_a_damaged_table_is_made_again(command, tmp_path):
    (tmp_path / "more.yaml").write_text("axes: {default: {0: lost, 3: drop}}\ntrain: {steps: 111}")
    (tmp_path / "out/axis_metrics.parquet").write_bytes(b"PAR1")
    flags = [
        "--set",
        "axes.default.0=method",
        "--configfile",
        "more.yaml",
        "--config",
        "name=2026_01",
    ]
    assert "stored axes are kept" in command("discover", *flags)
    assert len(pl.read_parquet("out/axis_metrics.parquet"))
    axes = pl.read_parquet("out/axes.parquet")
    assert set(axes["axis"]) == {0, 1, 2} and axes["axis_name"][0] == "method"
    for file in ("config.yaml", "resolved_config.yaml"):
        stored = yaml.safe_load((tmp_path / "out" / file).read_text())
        assert (stored["name"], stored["train"]["steps"]) == ("2026_01", 111)
        assert json.dumps(stored["axes"]) == json.dumps({"default": {0: "method", 3: "drop"}})


def test_named_axes_are_not_replaced_by_others(command, tmp_path):
    command("discover", "--set", "axes.default.0=method")
    before = unbraid.load_axes(tmp_path / "out").apply(ROWS)
    assert "have changed" in command("discover", "--set", "discover.most_axes=1", fails=True)
    assert unbraid.load_axes(tmp_path / "out").apply(ROWS).equals(before)


def test_a_damaged_search_is_made_again(command, tmp_path):
    (tmp_path / "out/axes/found.json").write_text('{"groups')
    assert "Found: 2 axes" in command("discover")


def test_an_edit_of_the_labeller_or_of_a_setting_is_never_missed(command, tmp_path):
    for label in ("first", "second"):
        (tmp_path / f"{label}.py").write_text(f"f = lambda x, y: '{label}' if 'Thus' in y else 'z'")
        command("discover", "--labeller", f"{label}.py:f")
        assert set(pl.read_parquet("out/axis_metrics.parquet")["truth"]) == {label, "z"}
    assert "Found: 1 axis" in command("discover", "--set", "discover.most_axes=1")


def test_snakemake_gives_the_same_tables_and_redoes_what_it_did_not_make(command, result):
    assert "Found: 1 axis" in command("discover", "--keep-going", "--set", "discover.most_axes=1")
    assert "Found: 2 axes" in command("discover", "--set", "discover.most_axes=2")
    command("discover", "--keep-going", "--set", "discover.most_axes=24")
    assert pl.read_parquet("out/axes.parquet").equals(result.axes)
    assert pl.read_parquet("out/assignments.parquet").equals(result.assignments)


def test_a_refusal_or_a_dry_run_saves_nothing(command, tmp_path):
    before = (tmp_path / "out/config.yaml").read_text()
    with locked(tmp_path / "out"):
        assert "is still going" in command("discover", "--set", "seed=1", fails=True)
    assert "no axis 9" in command("discover", "--set", "axes.default.9=x", fails=True)
    printed = command("run", "--model", str(MODEL), "--dry-run")
    assert "hold only for this model's own samples" in printed
    assert "encode_responses" in printed and "sample_shard" not in printed
    assert (tmp_path / "out/config.yaml").read_text() == before


def test_other_responses_replace_the_axes_only_when_asked(command, tmp_path):
    ROWS.write_ndjson(tmp_path / "same.jsonl")
    ROWS.head(400).write_ndjson(tmp_path / "set_a_.jsonl")
    stored = (tmp_path / "out/inputs/set_a_.jsonl").read_bytes()
    assert "--overwrite" in command("discover", "set_a_.jsonl", fails=True)
    assert (tmp_path / "out/inputs/set_a_.jsonl").read_bytes() == stored
    assert "is known" in command("discover", "same.jsonl", "--dry-run")
    assert "is new" in command("discover", "set_a_.jsonl", "--overwrite", "--dry-run")


def test_a_folder_of_scored_transcripts_goes_from_files_to_the_page(tmp_path):
    """The tool says "walrus" at random, which the search must not take for the model's choice."""
    (tmp_path / "logs").mkdir()
    for step, part in enumerate(planted(40).iter_slices(160)):
        rows = [
            {
                "task_id": row["prompt"],
                "traj": [
                    {"role": "user", "content": f"Hello, number {step} {n}"},
                    {"role": "assistant", "tool_calls": [{"function": {"name": "look"}}]},
                    {"role": "tool", "content": "a <b>walrus</b> swims far out" * (n % 2)},
                    {"role": "assistant", "content": row["response"]},
                ],
                "info": {"cost": None if n % 8 == 0 else -1 if row["method"] == 0 else -4.5},
            }
            for n, row in enumerate(part.iter_rows(named=True))
        ]
        (tmp_path / f"logs/{step}.json").write_text(json.dumps(rows))
    settings = {"verifier.scores": "info.cost"}
    found = unbraid.discover(tmp_path / "logs/*.json", out=tmp_path / "out", settings=settings)
    assert "walrus" not in " ".join(found.axes["markers"].explode().drop_nulls())
    assert set(found.assignments["source_file"]) == {"0.json", "1.json"}
    page = found.report.read_text()
    lead = re.search(r"has a higher info.cost than the rest, by (\S+) ", page)[1]
    assert float(lead) == pytest.approx(3.5, abs=0.5) and "pass@2" not in page
    assert "Left out: 40 (missing)" in page and "<b>" not in page
    turns = ((k, e["text"][a:b]) for e in Unpacked(page).responses for a, b, k in e["turns"])
    assert {kind for kind, text in turns if "walrus" in text} == {"tool"}


def test_the_responses_become_samples_and_an_axis_their_codes(result, tmp_path):
    out = result.report.parent
    encode_responses.run(
        out / "responses.parquet", MODEL, tmp_path / "s", template={}, trust_remote_code=False
    )
    samples = read_rows(tmp_path / "s", "samples")
    assert [row["response"] for row in samples] == ROWS["response"].to_list()
    assert {row["response_ids"][-1] for row in samples} == {0}
    assert read_settings(tmp_path / "s", "samples")["sampler"] is None

    inputs = out / "axes/found.json", out / "axes/values.parquet", out / "responses.parquet"
    wanted = {"numbers": [1], "named": {}, "defined": [], "merges": {}, "several": False}
    wanted["is_guided"] = False
    assign_axis.run(*inputs, tmp_path / "codes", wanted=wanted)
    expected = result.assignments.filter(axis=1, split="train")
    codes = pl.read_parquet(tmp_path / "codes")
    assert codes.select("sample_id", "code").rows() == expected.select("sample_id", "value").rows()
    names = model_names(inputs[0], tmp_path / "codes", {}, "").codes
    assert names == {"default": result.axes.filter(axis=1)["value_name"].to_list()}


def test_merged_and_dropped_values_reach_training_and_the_models_names(result, tmp_path):
    out, names = result.report.parent, {"default": {0: {"way": ["same", "drop", "same"]}}}
    plan = Plan(resolve({"axes": names, "run": ["product"], "train": {"axes": ["way"]}}))
    inputs = out / "axes/found.json", out / "axes/values.parquet", out / "responses.parquet"
    wanted = json.loads(json.dumps(plan.wanted_axes("product")))
    assign_axis.run(*inputs, tmp_path / "codes", wanted=wanted)
    kept = result.assignments.filter(pl.col("value") != 1, axis=0, split="train")["sample_id"]
    assert pl.read_parquet(tmp_path / "codes")["sample_id", "code"].rows() == [(e, 0) for e in kept]
    assert model_names(inputs[0], tmp_path / "codes", names, "").codes == {"default": ["same"]}


def test_where_nothing_is_found_the_page_says_what_was_missed(tmp_path, caplog):
    result = unbraid.discover(planted(40, structure=False), out=tmp_path / "out")
    assert "only 40 prompts to search" in caplog.text
    assert result.axes.is_empty() and result.assignments.is_empty()
    page = result.report.read_text()
    assert (
        "Nothing was found" in page and "is needed, and it has" in page and "Add prompts." in page
    )


def test_a_threshold_does_not_outlive_its_scores(command):
    command("discover", "--scores", "method", "--passing-score", "2")
    said = command("discover", "--scores", "check")
    assert re.search(r"Of 640 responses, [45]\d.\d% are right, by check", said)
