"""What 0.5.0 stored, under today's code: two searches, a guide, a product and a mixture."""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from command_line import printed_by_main
from released.use_of_guides import probabilities_of_models, results_of_searches, texts_of_models
from report.pages import Unpacked

import unbraid
from unbraid.axes.written_names.stored import with_all_names
from unbraid.pipeline.axis_numbers import read_by_place
from unbraid.pipeline.stages import evaluate_steering
from unbraid.pipeline.upgrades import CHEAP
from unbraid.storage.schemas import SCHEMAS
from unbraid.storage.tables import content_of, every_column, read_table, stamp_for

USERS_COLUMNS = ["step", "reward", "opening", "method", "wording", "answer"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """No test may write here."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("0.5.0.tar.xz")) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def then(folder):
    return json.loads((folder / "results.json").read_text())


def test_its_models_give_the_same_responses(folder, then):
    assert len(set(then["texts"]["mixture"] + then["texts"]["product"])) > 3
    assert texts_of_models(folder) == then["texts"]


def test_its_models_give_the_same_probabilities(folder, then):
    now = probabilities_of_models(folder)
    for call, numbers in then["probabilities"].items():
        assert now[call] == pytest.approx(numbers, abs=1e-4), call


def test_its_tables_open_whole(folder):
    files = sorted(folder.rglob("*.parquet"))
    assert len(files) > 60
    for file in files:
        name, stored = content_of(file), pl.read_parquet(file)
        ours = pl.DataFrame(read_table(file, name, every_column(name)))
        if name in ("axis_assignments", "spans"):  # after ours come the user's own columns
            stored = stored.drop(USERS_COLUMNS, strict=False)
        # A level is stored with the type of the user's column, and read as text.
        levels = [e for e in ("level", "first", "last") if e in stored and e in SCHEMAS[name]]
        assert ours[stored.columns].equals(stored.cast(dict.fromkeys(levels, pl.String))), file


@pytest.mark.parametrize(("name", "table"), [("scored", "scored"), ("compared", "steps")])
def test_its_axes_give_their_table_its_own_values_again(folder, name, table):
    applied = unbraid.load_axes(folder / name).apply(folder / f"{table}.jsonl")
    columns = ["prompt", "response", "axis", "value"]
    assert applied[columns].equals(pl.read_parquet(folder / name / "assignments.parquet")[columns])
    columns += ["axis_name", "value_name"]
    assert applied[columns].equals(unbraid.load_axes(folder / name).assignments[columns])
    assert "method" in applied["axis_name"]


def test_its_names_comparison_and_payoff_open_as_they_were_stored(folder, then):
    now, named = results_of_searches(folder), then["searches"]["names"]
    assert then["searches"]["findings"] and now | {"names": named} == then["searches"]
    # The last axis was named by more words than it counted.
    assert now["names"]["value_name"][:-2] == named["value_name"][:-2]
    assert now["names"]["value_name"][-1] == "“all tests have passed”"
    comparison = unbraid.load_axes(folder / "compared").comparison
    for name in ("changes", "trends", "score_split"):
        stored = pl.read_parquet(folder / "compared" / f"{name}.parquet")
        assert len(stored) and getattr(comparison, name)[stored.columns].equals(stored)


def test_its_axes_take_the_names_of_rules_that_agree_or_are_shown_as_rough(folder, tmp_path):
    found = unbraid.load_axes(folder / "scored")
    names = dict(found.axes["axis", "axis_name"].rows())
    assert names[0] == "method" and names[3] == "“hence” opening a sentence"
    assert (
        "tel kin" in pl.read_parquet(folder / "scored/axes.parquet").filter(axis=3)[0, "axis_name"]
    )
    assert "tel kin" not in repr(found) and found.axes["regex"].is_null().all()
    assert unbraid.load_axes(found.save(tmp_path / "saved")).axes.equals(found.axes)
    fitted = found._published.results.fitted.changed(lambda e: replace(e, agreeing_rules=None))
    rough = with_all_names(fitted, {}, {}).of("default")[3]
    assert rough.name == rough.values[1].name == "roughly “Hence tel kin mun kol.”"


def test_its_guides_trials_are_judged_again_under_the_numbers_of_its_axes(folder, tmp_path):
    """0.5.0 wrote places into steering.parquet, and this guide's first axis has the number 1."""
    run, outs = folder / "guided", (tmp_path / "steering.parquet", tmp_path / "steering.csv")
    evaluate_steering.run(
        run / "samples.parquet",
        run / "assignments/axis/guided.parquet",
        None,
        [run / "jobs/guided/0/steered.parquet", run / "jobs/base/rivals/steered.parquet"],
        [run / "jobs/guided/0/fidelity.parquet"],
        *outs,
        labelling=None,
        evaluate={"bootstrap": 100},
    )
    sizes = pl.read_parquet(run / "axes.parquet").group_by("axis").len()
    chances = pl.read_csv(outs[1]).filter(method="independent", metric="control")
    assert dict(chances["axis", "value"].rows()) == pytest.approx(
        {axis: 1 / size for axis, size in sizes.rows()}, abs=1e-3
    )
    assert chances["axis"].to_list() == [1, 0]
    keys = ["axis", "method", "setting", "metric", "axis_value"]
    now = read_by_place(outs[0]).filter(pl.col("metric") != "distance")
    assert now[keys].equals(read_by_place(run / "steering.parquet")[keys])


@pytest.mark.parametrize("name", ["guided", "trained"])
def test_an_upgrade_keeps_its_samples_axes_and_models(
    folder, name, tmp_path, monkeypatch, capfd, caplog
):
    shutil.copytree(folder / "base", tmp_path / "base")
    run = shutil.copytree(folder / name, tmp_path / name)
    # As an install records it. A checkout's own record would hold only the version.
    (run / "made_with.json").write_text(json.dumps({"package_version": "0.5.0+00000000"}))
    monkeypatch.setenv("PYTHONPATH", str(Path(unbraid.__file__).parents[1]))
    monkeypatch.setattr("sys.argv", ["unbraid", "run", "--out", str(run), "--dry-run", "-c1"])
    planned = set(re.findall(r"logs/(\w+)", printed_by_main(capfd, caplog, fails=False)))
    # The generator now checks its responses, so its steering is measured again.
    assert {"finish_model", "steer", "report"} <= planned <= CHEAP | {"steer", "steer_rivals"}


@pytest.mark.parametrize("name", ["scored", "compared"])
def test_naming_and_defining_in_its_search_keep_the_stored_axes(folder, name, tmp_path):
    out = shutil.copytree(folder / name, tmp_path / name)
    keys = ["prompt", "response", "axis", "value"]
    before = pl.read_parquet(out / "assignments.parquet")[keys]
    (out / "axes/values.parquet").unlink()  # as a refused command of that release left it

    settings = {"axes.default.0": "mine"}
    after = unbraid.discover(None, out=out, settings=settings, define={"e": "e"}).assignments
    assert after.filter(pl.col("axis_name") != "e")[keys].equals(before)
    assert set(after.filter(axis=0)["axis_name"]) == {"mine"}


def test_its_axes_can_be_corrected_under_the_names_that_the_page_shows(folder, tmp_path):
    found = unbraid.load_axes(unbraid.load_axes(folder / "scored").save(tmp_path / "saved"))
    axis = Unpacked(found.report.read_text()).data["axes"][0]
    sample_id = found.assignments.filter(axis=axis["number"], value=0)["sample_id"][0]
    entry = {"group": axis["group"], "axis": axis["number"], "name": axis["fittedName"]}
    entry["checked"] = {sample_id: axis["values"][1]["name"]}
    (file := tmp_path / "a.json").write_text(
        json.dumps(stamp_for("corrections", {}) | {"axes": [entry]})
    )
    now = found.correct(file).assignments
    assert now.filter(axis=axis["number"], sample_id=sample_id)["value"].item() == 1
