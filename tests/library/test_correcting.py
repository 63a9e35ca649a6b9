"""`unbraid correct`, with files as the page saves them. tests/browser starts from the page."""

import json

import polars as pl
import pytest
from command_line import command
from planted import planted
from report.pages import Unpacked, texts

import unbraid
from unbraid.storage.tables import stamp_for


@pytest.fixture
def found(tmp_path):
    table = planted(prompts=30).select("prompt", "response")
    return unbraid.discover(table, define={"pictures": "picture"}, out=tmp_path / "found")


def saved(tmp_path, *axes, encoding="utf-8", **more):
    content = stamp_for("corrections", {}) | {"axes": list(axes)} | more
    (file := tmp_path / "corrections.json").write_text(json.dumps(content), encoding=encoding)
    return file


def on(found, number, **fields):
    name = found.axes.filter(axis=number)["axis_name"][0]
    return {"group": "default", "axis": number, "name": name} | fields


def number_of(found, name):
    return found.axes.filter(axis_name=name)["axis"][0]


def ids(found, number, value):
    return sorted(found.assignments.filter(axis=number, value=value)["sample_id"])


def test_a_check_changes_every_count_and_lasts_through_later_commands(found, tmp_path):
    folder, own = tmp_path / "found", number_of(found, "pictures")
    (wrong, right, *others), (odd, *_) = ids(found, own, 1), ids(found, 0, 0)
    true = found.axes.filter(axis=0, value=1)["value_name"].item()
    checks = on(found, own, checked={wrong: "no", right: "yes"}), on(found, 0, checked={odd: true})
    file = saved(tmp_path, *checks)
    for line in (
        ["correct", folder, file],
        ["correct", folder, file],
        ["discover", "--out", folder, "--define", "other=check"],
        ["discover", "--out", folder, "--overwrite"],
    ):
        command(*line)
        now = unbraid.load_axes(folder)
        assert ids(now, own, 1) == [right, *others] and odd in ids(now, 0, 1)
        assert now.by_response["pictures"].sum() == len(others) + 1
        assert "checked 2 of its responses, and found 1 wrong" in repr(now)
        assert Unpacked(now.report.read_text()).values(own).sum() == len(others) + 1
    # The rule itself is as it was.
    assert now.apply(now.by_response["prompt", "response"]).filter(axis=own)["value"].sum() == (
        len(others) + 2
    )


def test_checks_do_not_overrule_another_definition(found, tmp_path, caplog):
    own = number_of(found, "pictures")
    file = saved(tmp_path, on(found, own, checked={ids(found, own, 1)[0]: "yes"}))
    command("correct", tmp_path / "found", file)
    command("discover", "--out", tmp_path / "found", "--define", "pictures=photograph")
    assert not ids(unbraid.load_axes(tmp_path / "found"), own, 1) and "are dropped" in caplog.text


def test_names_go_into_the_config_and_keep_the_values_names(found, tmp_path):
    folder, own = tmp_path / "found", number_of(found, "pictures")
    command("discover", "--out", folder, "--set", "axes.default.pictures={1: drawn}")
    file = saved(
        tmp_path, on(found, own, rename="no: art"), on(found, 0, drop=True), encoding="utf-16"
    )
    for line in (
        ["correct", folder, file],
        ["correct", folder, file],
        ["discover", "--out", folder],
    ):
        command(*line)
        axes = unbraid.load_axes(folder).axes
        assert axes.filter(axis=own)["axis_name", "value_name"].rows()[1] == ("no: art", "drawn")
        assert 0 not in axes["axis"]


def test_a_check_of_merged_values_keeps_the_value_that_was_read(tmp_path):
    rows = [{"prompt": str(n // 3), "response": str(n), "kind": "abc"[n % 3]} for n in range(30)]
    found = unbraid.discover(rows, define={"kind": "column:kind"}).named({"kind": ["x", "y", "y"]})
    first, _, third = found.by_response["sample_id"][:3]
    now = found.correct(saved(tmp_path, on(found, 0, checked={first: "y", third: "y"})))
    assert now.named({"kind": ["a", "b", "c"]}).by_response["kind"][:3].to_list() == list("bbc")
    assert "found 1 wrong" in repr(now)


def test_a_sentence_starts_an_axis_that_learns_from_later_marks(found, tmp_path):
    response = found.by_response.filter("pictures")["response"][0]
    (sentence,) = [each for each in response.split(". ") if "picture" in each]
    started = found.correct(saved(tmp_path, new_axes=[{"name": "art", "examples": [sentence]}]))
    rows = started.by_response
    assert rows.filter("art")["pictures"].mean() > 0.9
    assert "taught" in texts(started._published.page.html, ".axis .tag")
    wrong = rows.filter("art")["sample_id"][0]
    marked = started.correct(
        saved(tmp_path, on(started, number_of(started, "art"), checked={wrong: "no"}))
    )
    assert not marked.by_response.filter(sample_id=wrong)["art"].item()
    assert not marked.read(rows.filter(sample_id=wrong)["response"], axes="art")["art"].item()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "another rule", "drop": True}, "'another rule', but here that is"),
        ({"axis": 77, "drop": True}, "no such axis"),
        ({"group": "other", "drop": True}, "no such axis"),
        ({"checked": {"f00": "yes"}}, "no response 'f00'"),
        ({"rename": "12"}, "would not be taken for a name"),
        ({"rename": "drop"}, "cannot be the name"),
        ({"renamed": "x"}, "axes.0.renamed"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_changes_nothing(found, tmp_path, change, said):
    def contents():
        return {e: e.read_bytes() for e in (tmp_path / "found").rglob("[!.]*") if e.is_file()}

    before = contents()
    with pytest.raises(SystemExit, match=said):
        command("correct", tmp_path / "found", saved(tmp_path, on(found, 0) | change))
    assert contents() == before


def test_any_other_file_is_refused(found, tmp_path):
    pl.DataFrame({"a": [1]}).write_csv(tmp_path / "a.csv")
    for name, said in {"a.csv": "is no file of corrections", "b.json": "There is no file"}.items():
        with pytest.raises(unbraid.UserError, match=said):
            found.correct(tmp_path / name)
