"""From prompts to axes, exact steering, a product, its payoff and exported adapters."""

import json
import re
from collections import Counter

import polars as pl
import pytest
import torch
import yaml
from checkout import python
from peft import AutoPeftModelForCausalLM
from support import CPU, ROOT

import unbraid
from unbraid.model.backbone.batches import Example, collate
from unbraid.research.benchmark.traces import draw_prompts, label

PROMPTS = draw_prompts("solve", {"largest": 9}, 130, 1)
# Only a response that begins by subtracting is right, so the payoff is known.
VERIFIER = """
def check(row, response):
    return response.startswith(row["start"]), response[-1:]

def is_long(prompt, response):
    return len(response) > 24
"""
SUBTRACTS = r"^\d+x="
SETTINGS = {
    "define": {"subtracts": SUBTRACTS, "long": "check.py:is_long"},
    "sample": {"max_new_tokens": 48},
    "discover": {"use_model": False},
    "train": {"steps": 90, "learning_rate": 3e-3, "axes": ["<b>way"]},
    "generate": {"draws": 16, "scored_samples": 32},
    "steering": {"rivals": True, "vector_scales": [4], "tuning_prompts": 4},
    "evaluate": {"bootstrap": 100},
    "axes": {"default": {0: {"<b>way": ["one", "two", "three"]}}},
}


def command(*arguments, folder, fails=False):
    return python("-m", "unbraid", *arguments, folder=folder, path=ROOT / "src", fails=fails)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steering")
    (folder / "check.py").write_text(VERIFIER)
    rows = [{"prompt": each, "start": re.search(r"\d+x", each)[0] + "="} for each in PROMPTS]
    (folder / "prompts.json").write_text(json.dumps(rows))
    (folder / "settings.yaml").write_text(yaml.safe_dump(SETTINGS))
    flags = "--prompts prompts.json --variant product --verifier check.py:check --out run --cores 1"
    flags += " --configfile settings.yaml --model"
    command("run", *flags.split(), ROOT / "results/published/full/base", folder=folder)
    return folder / "run"


@pytest.fixture(scope="module")
def model(run):
    return unbraid.load(run)


def commonest(prompts, responses):
    labels = Counter(tuple(label(*pair)) for pair in zip(prompts, responses, strict=True))
    return labels.most_common(1)[0]


def test_each_value_gives_a_strategy_of_its_own_whether_trained_or_exact(run, model):
    exact, prompts = unbraid.load_exact(run), PROMPTS[:20]
    assert model.axes == {"default": {"<b>way": ["one", "two", "three"]}}
    assert exact.axes["default"].items() > model.axes["default"].items()
    seen = set()
    for value in ("one", "two", "three"):
        asked = {"strategy": {"<b>way": value}, "seed": 0, "details": True}
        ours, theirs = (each.generate(prompts, **asked) for each in (model, exact))
        (name, count), (other, exactly) = (
            commonest(prompts, [e.text for e in own]) for own in (ours, theirs)
        )
        assert name == other and count >= 17 and exactly >= 18
        assert all(each.strategy["<b>way"] == value for each in ours + theirs)
        assert 2 < sum(each.draws for each in theirs) / 20 < 7
        seen.add(name)
    assert len(seen) == 3


def test_exact_steering_stops_at_its_bound_and_estimates_the_router(run):
    exact = unbraid.load_exact(run)
    with pytest.raises(unbraid.UserError, match=r"None of 1 draws.*Raise most_draws"):
        exact.generate(PROMPTS[:20], strategy={0: 1}, most_draws=1, seed=0)
    assert exact.route(PROMPTS[0], axis=0, draws=200, seed=0).probs[0].tolist() == pytest.approx(
        [1 / 3] * 3, abs=0.12
    )


def test_a_defined_axis_is_steered_exactly_and_a_function_only_if_it_is_given(run):
    exact = unbraid.load_exact(run)
    for value in ("no", "yes"):
        drawn = exact.generate(PROMPTS[:8], strategy={"subtracts": value}, seed=0)
        assert {bool(re.match(SUBTRACTS, each)) for each in drawn} == {value == "yes"}
    with pytest.raises(unbraid.UserError, match="--define long="):
        exact.generate(PROMPTS[0], strategy={"long": "yes"})
    exact = unbraid.load_exact(run, define={"long": lambda prompt, response: len(response) > 24})
    assert min(map(len, exact.generate(PROMPTS[:4], strategy={"long": "yes"}, seed=0))) > 24


def test_a_batch_may_ask_for_a_strategy_each_and_explore_takes_several_prompts(model):
    drawn = model.generate(PROMPTS[:3], strategy=[{0: 2}, "one", 1], temperature=0)
    assert model.infer(PROMPTS[:3], drawn, axis="<b>way").mode.tolist() == [2, 0, 1]
    for responses in model.explore(PROMPTS[:2], 3, seed=0, details=True):
        assert len({each.strategy["<b>way"] for each in responses}) == 3
    hot = model.generate(PROMPTS[:20], temperature=20, seed=0, max_new_tokens=200)
    assert commonest(PROMPTS[:20], hot) == ((), 20)


def test_the_generator_is_set_beside_every_rival(run):
    table = pl.read_parquet(run / "steering.parquet").filter(metric="control")
    of = dict(table["method", "value"].rows())
    rivals = {"exact", "opening", "instruction", "vector", "independent"}
    assert set(of) == {"generator", "one_draw", *rivals}
    assert min(of["generator"], of["exact"]) > 0.85 and of["independent"] == pytest.approx(1 / 3)
    page = (run / "report.html").read_text()
    assert "steering vector" in page and "&lt;b&gt;way" in page and "<b>" not in page


def test_the_payoff_is_the_one_that_the_verifier_plants(run, model):
    table = pl.read_parquet(run / "payoff.parquet").filter(prompts="test")
    assert table.filter(metric="advantage")["value"].max() > 0.9

    def passes(method, k):
        return table.filter(metric="pass", method=method, k=k)["value"].item()

    assert passes("independent", 1) == pytest.approx(1 / 3, abs=0.1)
    assert passes("explore", 4) > 0.95 > passes("independent", 4)
    assert passes("best", 1) > 0.9
    assert re.match(r"\d+x=", model.generate(PROMPTS[0], strategy="best", greedy=True)[0])


def test_exported_adapters_are_the_generator_and_their_card_runs(run, model, tmp_path):
    assert len(command("export", run, "--out", "out", folder=tmp_path).splitlines()) == 3
    out = tmp_path / "out"
    plain = AutoPeftModelForCausalLM.from_pretrained(out / "b-way-two")
    row = pl.read_parquet(run / "samples.parquet").row(0, named=True)
    batch = collate([Example(row["prompt_ids"], row["response_ids"])], CPU)
    with torch.no_grad():
        log_probs = plain(input_ids=batch.ids).logits[0, :-1].log_softmax(-1)
        ours = model._model.token_losses(batch, torch.tensor([[0, 1]]))[batch.in_response]
    theirs = -log_probs.gather(1, batch.ids[0, 1:, None])[-len(ours) :, 0]
    torch.testing.assert_close(theirs, ours, atol=1e-3, rtol=1e-3)
    card = (out / "b-way-two/README.md").read_text()
    code = "\n".join(
        line[4:] for line in card[card.index("    from peft") : card.index("    vllm")].splitlines()
    )
    # With these of the model's own, its code would write nonsense, and never stop.
    own = {"do_sample": True, "temperature": 50.0, "repetition_penalty": 9.0, "min_new_tokens": 99}
    (out / "base/generation_config.json").write_text(json.dumps(own))
    code = "import torch; torch.manual_seed(0)\n" + code.replace("Your prompt", PROMPTS[0])
    said = python("-c", code, folder=out, path=out)
    assert re.search(r"ans:[-x=\d]+<\S+>$", said.strip()), said
    with pytest.raises(unbraid.UserError, match="not an empty folder"):
        model.export(out)


def test_the_command_names_axes_and_says_which_strategy_came(run):
    said = command(
        "generate", run, "--prompt", PROMPTS[0], "--strategy", "<b>way=two", "--json", folder=run
    )
    assert json.loads(said)["strategy"] == {"<b>way": "two"}


def test_a_new_name_or_verifier_retrains_nothing(run):
    changes = ["--set", "axes.default.0={<b>way: [a, b, c]}", "--answers", "start"]
    planned = set(
        re.findall(r"logs/(\w+)", command("run", "--out", run, "--dry-run", *changes, folder=run))
    )
    assert {"verify", "finish_model", "report"} <= planned
    assert planned.isdisjoint({"train", "discover", "generate", "steer", "sample_shard"})


def test_a_search_never_replaces_trained_models(run):
    (table := run.parent / "table.jsonl").write_text('{"prompt": "p", "responses": ["a", "b"]}')
    before = (run / "config.yaml").read_text()
    for flags in ([table, "--overwrite", "--dry-run"], ["--set", "discover.most_axes=1"]):
        said = command("discover", *flags, "--out", run, folder=run, fails=True)
        assert "`unbraid discover` never" in said
    assert (run / "config.yaml").read_text() == before and unbraid.load(run).axes


def test_the_axes_page_is_drawn_if_training_has_taken_its_place(run, tmp_path):
    (run / "axes.html").rename(tmp_path / "axes.html")
    planned = re.findall(r"logs/(\w+)", command("run", "--out", run, "--dry-run", folder=run))
    (tmp_path / "axes.html").rename(run / "axes.html")
    assert set(planned) == {"publish_axes", "report"}
