"""`unbraid run` with no settings: whole responses, a guided model, its report and an adapter."""

import json
import re
import shutil

import polars as pl
import pytest
import torch
from checkout import python
from peft import AutoPeftModelForCausalLM
from report.pages import Unpacked
from support import ROOT
from transformers import AutoModelForCausalLM, AutoTokenizer

import unbraid
from unbraid.model.backbone.text import encode_prompts
from unbraid.research.benchmark.traces import draw_prompts, label
from unbraid.storage.tables import read_rows, read_settings, stamp_for, write_table

BASE = ROOT / "results/published/full/base"
GROUPS = {
    "solve": draw_prompts("solve", {"largest": 9}, 70, 1),
    "grid": draw_prompts("grid", {"largest": 9, "fewest_moves": 2, "most_moves": 4}, 30, 0),
}
PROMPTS, SUBTRACTS, AXIS = GROUPS["solve"][:20], r"^\d+x=", "<b>subtracts"


def command(*arguments, folder):
    return python("-m", "unbraid", *arguments, folder=folder, path=ROOT / "src")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guided")
    rows = [{"prompt": each, "group": group} for group, own in GROUPS.items() for each in own]
    (folder / "prompts.json").write_text(json.dumps(rows))
    flags = ["--prompts", "prompts.json", "--define", f"{AXIS}={SUBTRACTS}", "--model", BASE]
    flags += ["--set", "steering.most_draws=8"]
    flags += [
        "--set",
        "steering.rivals=true",
        "--set",
        "steering.dial=[2]",
        "--set",
        "steering.draws=2",
    ]
    said = command("run", *flags, "--out", "run", "--cores", 1, folder=folder)
    (folder / "said").write_text(said)
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return unbraid.load(run)


def subtracting(texts):
    return sum(bool(re.match(SUBTRACTS, text)) for text in texts)


def test_responses_are_whole_and_the_model_is_ready_before_its_rivals_run(run):
    assert pl.read_parquet(run / "samples.parquet")["finished"].all()
    said = (run.parent / "said").read_text()
    steps = ["Estimated time", "Sample responses", "The model is ready", "in other ways"]
    assert sorted(steps, key=said.index) == steps
    assert "reading states" not in said


def test_the_models_features_are_searched_unasked_where_responses_are_formulas(run):
    groups = json.loads((run / "axes/found.json").read_text())["groups"]
    assert "the model's features" in groups["solve"]["looked_for"]


def test_defined_and_found_axes_are_steered_routed_and_inferred(model):
    for value, wanted in {"no": 0, "yes": 20}.items():
        drawn = model.generate(PROMPTS, strategy={AXIS: value}, seed=0)
        assert subtracting(drawn) == wanted
        assert int(model.infer(PROMPTS, drawn, axis=AXIS).mode.sum()) == subtracting(drawn)
    assert model.route(PROMPTS, axis=AXIS).probs[:, 1].mean() == pytest.approx(1 / 3, abs=0.1)
    for prompt, responses in zip(PROMPTS[:2], model.explore(PROMPTS[:2], 4, seed=0), strict=True):
        assert len({tuple(label(prompt, each)) for each in responses}) == 3


def test_a_miss_is_never_returned_as_a_hit(model):
    (way,) = (name for name, values in model.axes["solve"].items() if len(values) == 3)
    drawn = model.generate(PROMPTS[0], strategy={AXIS: "no"}, seed=0)
    never = {AXIS: "yes", way: int(model.infer(PROMPTS[0], drawn, axis=way).mode)}
    asked = {"strategy": [never, {AXIS: "no"}], "most_draws": 3, "seed": 0}
    with pytest.raises(unbraid.UserError, match=r"None of 3 draws .* 1 of 2 prompts") as raised:
        model.generate(PROMPTS[:2], **asked)
    with pytest.warns(UserWarning, match="`accepted` is False"):
        miss, hit = model.generate(PROMPTS[:2], details=True, **asked)
    assert (miss.accepted, miss.draws, hit.accepted) == (False, 3, True)
    assert raised.value.responses == [miss, hit]
    (unchecked,) = model.generate(PROMPTS[0], strategy=never, check=False, details=True)
    assert unchecked.accepted is None and unchecked.draws == 1


def test_reweighted_and_exact_steering_are_the_same_model(run, model):
    exact, asked = unbraid.load_exact(run), {"strategy": {AXIS: "yes"}, "group": "solve", "seed": 0}
    assert type(exact) is type(model)
    ours, theirs = (e.generate(PROMPTS, draws=4, details=True, **asked) for e in (model, exact))
    assert subtracting(each.text for each in ours + theirs) == 40
    assert 80 >= sum(e.effective_draws for e in ours) > 1.5 * sum(e.effective_draws for e in theirs)


def test_exact_steering_goes_on_to_the_runs_own_cap(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("jobs", "states"))
    settings = read_settings(samples := copy / "samples.parquet", "samples")
    settings["sample"]["max_new_tokens"] = 10**6
    write_table(samples, "samples", read_rows(samples, "samples"), settings)
    exact = unbraid.load_exact(copy)
    for call in (exact.generate, exact.route):
        with pytest.raises(unbraid.UserError, match=r"1,?000,?000"):
            call(PROMPTS[0], group="solve")


def test_a_gpu_can_be_named_and_one_that_is_missing_is_refused(run):
    with pytest.raises(unbraid.UserError, match=r"no CUDA device|There is no cuda:99"):
        unbraid.load(run, device="cuda:99")


def test_an_axis_is_not_offered_in_a_group_where_it_never_varies(model):
    with pytest.raises(unbraid.UserError, match="There is no axis"):
        model.generate(GROUPS["grid"][0], strategy={AXIS: "yes"})
    assert label(GROUPS["grid"][0], model.explore(GROUPS["grid"][0], 2, seed=0)[0])


def test_what_a_response_says_of_its_strategy_can_be_asked_for_again(model):
    (first,) = model.generate(PROMPTS[0], strategy=3, seed=0, details=True)
    assert len(first.strategy) == 1
    assert model.generate(PROMPTS[0], strategy=first.strategy, seed=0) == [first.text]


def test_a_strength_can_be_given_and_nonsense_is_refused(model):
    assert subtracting(model.generate(PROMPTS, strategy={AXIS: "yes"}, strength=0, seed=0)) > 15
    with pytest.raises(unbraid.UserError, match="strength must be a number"):
        model.generate(PROMPTS, strategy={AXIS: "yes"}, strength=-1)


def generated(model, **options):
    tokenizer, texts = AutoTokenizer.from_pretrained(BASE), []
    torch.manual_seed(0)
    for ids in encode_prompts(tokenizer, PROMPTS):
        drawn = model.generate(
            torch.tensor([ids]), do_sample=True, top_k=0, max_new_tokens=6, **options
        )
        texts.append(tokenizer.decode(drawn[0, len(ids) :]))
    return texts


def test_a_copy_of_its_folder_steers_a_callers_own_model(run, tmp_path, llama):
    model = unbraid.load(shutil.copytree(run / "models/guided/0", tmp_path / "copy"))
    own = AutoModelForCausalLM.from_pretrained(BASE)
    with model.guiding(own, {AXIS: "yes"}, group="solve") as processor:
        assert subtracting(generated(own, logits_processor=[processor])) >= 19
    with pytest.raises(unbraid.UserError, match="not this guide's base model"):
        model.guiding(llama, {AXIS: "yes"}, group="solve")


def test_an_exported_adapter_steers_alone_and_its_card_says_how_well(model, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def score(row, response):\n    return response[0].isdigit()\n"
    )
    options = {"group": "solve", "verifier": f"{tmp_path / 'mine.py'}:score"}
    (folder,) = model.export(tmp_path / "out", [{AXIS: "yes"}], **options)
    assert subtracting(generated(AutoPeftModelForCausalLM.from_pretrained(folder))) >= 18
    card = (folder / "README.md").read_text()
    base, generator, adapter = re.search(r"strategy \| (\d+)% \| (\d+)% \| (\d+)%", card).groups()
    assert int(base) < 50 and int(generator) == 100 and int(adapter) >= 90
    assert re.search(r"mean score \| 0.[234]\d \| 1.00 \|", card) and "| mean tokens |" in card
    assert re.search(r"% to +\d+%  \{", card) and re.search(r"Response 1:\n\n    \d+x=", card)


def test_the_report_draws_control_against_the_kl_beside_the_rivals(run):
    table = pl.read_csv(run / "steering.csv").filter(group="solve")
    ours = table.filter(method="generator")
    assert ours.filter(metric="control")["value"].min() > 0.85
    assert table.filter(method="one_draw", metric="marginal_kl")["value"].max() < 0.2
    assert ours.filter(metric="length_ratio")["value"].is_between(0.8, 1.25).all()
    assert {"dial", "reweighted", "opening", "instruction", "vector", "exact"} < set(
        table["method"]
    )
    assert set(pl.read_csv(run / "metrics.csv")["metric"]) == {"marginal_kl"}
    page = (run / "report.html").read_text()
    assert "Figure: dial" in page and "&lt;b&gt;subtracts" in page and "<b>" not in page


def test_an_axis_has_one_number_in_the_tables_and_on_the_page(run):
    axes = pl.read_parquet(run / "axes.parquet").filter(group="solve", axis_name=AXIS)
    (number,) = set(axes["axis"])
    table = pl.read_csv(run / "steering.csv").filter(group="solve", axis=number)
    assert number > 0 and set(table["axis_value"].drop_nulls()) == {0, 1}
    heading = rf"subtracts</bdi>[^\n]*\(axis {number}\)</span></h3>\s*<p>[^\n]*50% unsteered"
    assert re.search(heading, (run / "report.html").read_text())


def test_a_new_bound_on_the_kl_samples_nothing_again(run):
    said = command("run", "--out", run, "--dry-run", "--set", "guide.most_kl=1", folder=run)
    planned = set(re.findall(r"logs/(\w+)", said))
    assert "fit_guide" in planned and planned.isdisjoint(
        {"sample_shard", "read_states", "discover"}
    )


@pytest.mark.full
def test_an_axis_that_is_taught_in_a_run_is_steered_with_no_judge(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    judge = tmp_path / "mine.py"
    judge.write_text("def divides(prompt, response):\n    return response.startswith('x+')\n")
    command("teach", "run", "divides", "--judge", "mine.py:divides", folder=tmp_path)
    judge.unlink()
    command("run", "--out", "run", "--cores", 1, folder=tmp_path)
    assert "divides (taught; precision 100%" in (tmp_path / "run/report.html").read_text()
    model = unbraid.load(tmp_path / "run")
    for value, wanted in {"no": 0, "yes": 20}.items():
        drawn = model.generate(PROMPTS, strategy={"divides": value}, seed=0)
        assert abs(sum(each.startswith("x+") for each in drawn) - wanted) <= 2


@pytest.mark.full
def test_corrections_in_a_run_reach_its_page_and_its_model(run, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    found = unbraid.load_axes(tmp_path / "run")
    axes = Unpacked(found.report.read_text()).data["axes"]
    axis = next(e for e in axes if e["group"] != "grid" and e["name"] == "<b>subtracts")
    lacking = found.assignments.filter(group=axis["group"], axis=axis["number"], value=0)
    sample_id = lacking["sample_id"][0]
    entry = {"group": axis["group"], "axis": axis["number"], "name": axis["fittedName"]}
    entry |= {"rename": "mine", "checked": {sample_id: axis["values"][1]["name"]}}
    (tmp_path / "file.json").write_text(
        json.dumps(stamp_for("corrections", {}) | {"axes": [entry]})
    )
    command("correct", "run", "file.json", folder=tmp_path)
    # A new definition has the values read again.
    command("run", "--out", "run", "--cores", 1, "--define", "seven=7", folder=tmp_path)
    now = unbraid.load_axes(tmp_path / "run")
    assert now.assignments.filter(axis_name="mine", sample_id=sample_id)["value"].item() == 1
    assert "found 1 wrong" in now.report.read_text()
    assert unbraid.load(tmp_path / "run").generate(PROMPTS[:1], strategy={"mine": 1}, seed=0)
