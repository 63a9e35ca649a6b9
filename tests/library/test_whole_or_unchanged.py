"""Seeded sequences of commands, kills and refusals on one folder of a growing training run.

After each command the folder is whole, and its found axes are the ones that it began with. After
a refusal it is unchanged, and after a kill it is either unchanged or as the command would leave it.
"""

import os
import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from runs import run

import unbraid
from unbraid.library.lock import locked
from unbraid.storage import atomic

STEPS = 10
ROWS = run(steps=STEPS, prompts=4, each=5, hacks_from=7)
REWRITTEN = run(steps=STEPS, prompts=4, each=5, seed=1)


class Killed(BaseException):
    pass


@contextmanager
def killed_at(monkeypatch, rename):
    """Stop the block at its n-th rename of a file. As in a real kill, nothing is cleaned up."""
    renames, replace, remove = [], os.replace, atomic.remove

    def counted(source, target):
        renames.append(target)
        if len(renames) > rename:
            raise Killed
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", counted)
        patch.setattr(atomic, "remove", lambda path: len(renames) > rename or remove(path))
        yield renames


def contents(folder):
    """The bytes of every file that is not hidden, once any committed change has been completed."""
    unbraid.load_axes(folder)
    files = (each.relative_to(folder) for each in Path(folder).rglob("*") if each.is_file())
    return {e: (folder / e).read_bytes() for e in files if not any(p[0] == "." for p in e.parts)}


def dump(steps, rows=ROWS):
    Path("dumps").mkdir(exist_ok=True)
    for step in steps:
        rows.filter(step=step).write_ndjson(f"dumps/{step}.jsonl")


def discover(source="dumps", **arguments):
    return unbraid.discover(source, out="found", **{"by": "step", "scores": "reward"} | arguments)


def rules_of(found):
    """For each axis's number, what it counts. Names and shares may change, but this may not."""
    axes = found.axes.sort("axis", "value").group_by("axis").agg("source", "markers", "regex")
    return {axis: others for axis, *others in axes.rows()}


def assert_whole(table):
    found = unbraid.load_axes("found")
    keys = ["prompt", "response", "axis", "value"]
    assert found.assignments[keys].sort(keys).equals(found.apply(table)[keys].sort(keys))
    assert found.comparison.shares["level"].n_unique() == table["step"].n_unique()
    copied = pl.read_ndjson("found/inputs/dumps/*.jsonl")
    assert copied.sort("prompt", "response").equals(table.sort("prompt", "response"))
    return found


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("searched"))
        dump(range(5))
        discover()
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(searched, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(searched, tmp_path / "copy"))


def dumped():
    return len(list(Path("dumps").iterdir()))


def grow(rng):
    dump(range(min(STEPS, dumped() + rng.randint(1, 4))), ROWS)


def resume(rng):
    """A run resumes from a checkpoint: it rewrites one dump, and deletes the later ones."""
    last = rng.randint(2, dumped() - 1)
    dump([last], REWRITTEN)
    for step in range(last + 1, STEPS):
        Path(f"dumps/{step}.jsonl").unlink(missing_ok=True)


CHANGES = [
    lambda rng: grow(rng) or {},
    lambda rng: resume(rng) or {},
    lambda rng: {"define": {f"mine{rng.randrange(99)}": rng.choice(["picture", "equation"])}},
    lambda rng: {"settings": {"axes.default.0": f"way{rng.randrange(99)}"}},
]
REFUSED = [
    lambda: discover(ROWS.head(100)),
    lambda: discover(by="stp"),
    lambda: discover(scores="nothing"),
    lambda: discover(show="nothing"),
    lambda: discover(define={"mine": lambda prompt, response: 1 / 0}),
    lambda: discover(settings={"axes.default.99": "x"}),
    lambda: unbraid.load_axes("found").apply_to_folder("dumps", "found"),
    lambda: unbraid.load_axes("found").apply_to_folder("dumps", "found/models"),
    lambda: unbraid.load_axes("found").apply_to_folder("dumps", "found/inputs/dumps/applied"),
    lambda: unbraid.load_axes("found").save("found", overwrite=True),
]


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_leaves_the_folder_whole_and_its_axes_in_place(seed, monkeypatch):
    rng, rules = random.Random(seed), rules_of(unbraid.load_axes("found"))
    for change in rng.sample(CHANGES, len(CHANGES)):
        before, arguments = contents(Path("found")), change(rng)
        for refused in rng.sample(REFUSED, 2):
            with pytest.raises(unbraid.UserError):
                refused()
            assert contents(Path("found")) == before
        with killed_at(monkeypatch, rng.randrange(30)), pytest.raises(Killed):
            discover(**arguments)
        after_the_kill = contents(Path("found"))
        discover(**arguments)
        assert after_the_kill in (before, contents(Path("found")))
        now = rules_of(assert_whole(pl.read_ndjson("dumps/*.jsonl")))
        assert now.items() >= rules.items()
        rules = now


def test_every_refusal_changes_nothing():
    before = contents(Path("found"))
    for refused in REFUSED:
        with pytest.raises(unbraid.UserError):
            refused()
        assert contents(Path("found")) == before


def test_a_kill_just_before_or_after_the_commit_leaves_one_state_or_the_other(monkeypatch):
    dump(range(5, 7))
    before, start = contents(Path("found")), shutil.copytree("found", "start")
    with killed_at(monkeypatch, 999) as renames:
        discover()
    after, commit = contents(Path("found")), [e.name for e in renames].index(atomic.COMMITTED)
    assert before != after
    for rename in (commit, commit + 1, commit + 5):
        shutil.rmtree("found")
        shutil.copytree(start, "found")
        with killed_at(monkeypatch, rename), pytest.raises(Killed):
            discover()
        assert contents(Path("found")) == (before if rename == commit else after)


def test_the_dumps_that_a_resumed_run_replaces_are_kept_aside():
    earlier = {step: Path(f"dumps/{step}.jsonl").read_bytes() for step in (3, 4)}
    dump([3], REWRITTEN)
    Path("dumps/4.jsonl").unlink()
    discover()
    kept = Path("found/inputs/.replaced/1")
    assert {int(file.stem): file.read_bytes() for file in kept.iterdir()} == earlier


def test_a_definition_follows_the_axes_that_a_comparison_added_and_keeps_its_number():
    numbers = rules_of(unbraid.load_axes("found")).keys()
    found = discover(define={"mine": "picture"})
    assert set(found.axes.filter(axis_name="mine")["axis"]) == {max(numbers) + 1}
    assert found.axes["source"].n_unique() > 2
    without_levels = discover(by=None, settings={"compare.by": []})
    for each in (without_levels.assignments, without_levels.compare("step").assignments):
        own = each.filter(axis=max(numbers) + 1)
        assert own["value"].to_list() == own["response"].str.contains("picture").to_list()


def test_only_a_request_for_a_new_search_changes_the_axes(monkeypatch):
    searches, fitting = [], unbraid.axes.fitting
    find = fitting.find_axes
    monkeypatch.setattr(fitting, "find_axes", lambda *e: searches.append(e) or find(*e))
    discover(show="noise")
    assert not searches
    discover(overwrite=True)
    discover(settings={"seed": 1})
    assert len(searches) == 2


def test_applying_inside_the_folder_leaves_it_whole_and_takes_a_lock():
    before, found = contents(Path("found")), unbraid.load_axes("found")
    found.apply_to_folder("dumps", "found/applied", by="step")
    assert contents(Path("found")).items() > before.items()
    with locked(Path("found/applied")), pytest.raises(unbraid.UserError, match="still going"):
        found.apply_to_folder("dumps", "found/applied", by="step")
    discover()
    assert_whole(ROWS.filter(pl.col("step") < 5))


def test_a_verifiers_verdicts_are_kept_until_it_is_edited():
    code = "def f(row, response):\n    open({!r}, 'a').write('.')\n    return {!r} in response"
    calls, table = Path("calls").absolute(), ROWS.filter(step=0).head(40).drop("reward")
    table = pl.concat([table, ROWS.filter(step=1).drop("reward")])
    for word, expected in [("picture", 1), ("picture", 1), ("equation", 2)]:
        Path("mine.py").write_text(code.format(str(calls), word))
        unbraid.discover(table, out="judged", settings={"verifier.function": "mine.py:f"})
        assert len(calls.read_text()) == expected * len(table)


def test_names_given_with_a_new_search_do_not_pass_to_its_axes():
    before = contents(Path("found"))
    with pytest.raises(unbraid.UserError, match="have changed"):
        discover(settings={"axes.default.0": "way", "discover.least_share": 0.45})
    assert contents(Path("found")) == before


def test_opened_axes_are_not_mixed_with_the_tables_of_a_later_search():
    found = unbraid.load_axes("found")
    discover(settings={"axes.default.0": "way"})
    assert "mine" in found.named({0: "mine"}).axes["axis_name"]
    dump([5])
    discover()
    with pytest.raises(unbraid.UserError, match="since they were opened"):
        found.save("saved")


def test_a_new_label_in_a_growing_column_moves_no_value():
    def labelled(half, *labels):
        rows = ROWS.filter(pl.col("step") // 5 == half)
        rows = rows.with_columns(verdict=pl.Series(labels * len(rows)).head(len(rows)))
        rows.write_ndjson(f"{half}.log.jsonl")
        define, names = {"judged": "column:verdict"}, {"axes.default.judged": {1: "drop"}}
        found = unbraid.discover("*.log.jsonl", out="judged", define=define, settings=names)
        return found.axes.filter(axis_name="judged")["value_name"].to_list()

    assert labelled(0, "fail", "pass") == ["fail"]
    assert labelled(1, "error", "fail", "pass") == ["fail", "error"]


def test_a_folder_may_take_the_place_of_a_file_of_the_same_name():
    ROWS.filter(pl.col("step") < 2).write_parquet("data.parquet")
    unbraid.discover("data.parquet", out="other")
    Path("data.parquet").unlink()
    shutil.copytree("dumps", "data.parquet")
    unbraid.discover("data.parquet", out="other", overwrite=True)
    assert Path("other/inputs/data.parquet/0.jsonl").exists()
