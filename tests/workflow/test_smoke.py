"""The smoke experiment through real Snakemake: what it writes, and what reruns."""

import copy
import json
import math
import re
import shutil
from collections import Counter

import polars as pl
import pytest
from checkout import SMOKE
from support import DEFAULTS
from transformers import AutoModelForCausalLM, AutoTokenizer

from unbraid.research.benchmark.traces import label

COLUMNS = {
    "samples": "sample_id prompt_id split group prompt response prompt_ids response_ids finished",
    "reference": "sample_id surprisal scale",
    "generations": "variant seed group kind draw prompt_id prompt response response_ids finished "
    "z code",
    "metrics": "variant seed group metric value low high n",
}
METRICS = [
    "validity",
    "strategy_tv",
    "marginal_kl",
    "kl",
    "alignment",
    "posterior_alignment",
    "separation",
    "consistency",
    "consistency_chance",
    "strategies_recovered",
    "codes",
    "coverage_at_2",
    "coverage_at_5",
]
AFTER_GENERATING = {"collect", "evaluate", "figures", "report"}


STEERING = {"steer.warm_start.0", "steer_rivals", "evaluate_steering"}


def jobs_of(*variants):
    stages = ("train", "generate", "finish_model")
    return {f"{stage}.{variant}.0" for stage in stages for variant in variants}


def table(checkout, name):
    return pl.read_parquet(checkout.folder / "results" / "smoke" / f"{name}.parquet")


@pytest.mark.parametrize("name", COLUMNS)
def test_tables_have_their_fixed_columns(smoke, name):
    assert set(COLUMNS[name].split()) <= set(table(smoke, name).columns)


@pytest.mark.parametrize("variant", ["elbo", "warm_start"])
def test_every_metric_has_a_value_inside_its_interval_for_every_family(smoke, variant):
    rows = table(smoke, "metrics").filter(pl.col("metric").is_in(METRICS), variant=variant)
    # A probe needs valid responses to two prompts, which so small a base model may lack.
    is_probe = pl.col("metric").str.ends_with("alignment")
    assert len(rows) == 7 * len(METRICS)
    assert set(rows.filter(pl.col("value").is_null())["metric"]) <= set(
        rows.filter(is_probe)["metric"]
    )
    assert rows.filter(group="grid")["value"].null_count() == 0
    # An interval is widened to hold its value, so only strict bounds show that it was measured.
    shares = rows.filter(
        pl.col("metric").is_in(["validity", "consistency"]), pl.col("value").is_between(0.05, 0.95)
    )
    assert len(shares) >= 5
    assert (shares["low"] < shares["value"]).all() and (shares["value"] < shares["high"]).all()


def test_the_metrics_of_grid_are_those_of_models_next_to_a_sound_base(smoke):
    def values(variant):
        rows = table(smoke, "metrics").filter(variant=variant, group="grid")
        return dict(rows.select("metric", "value").rows())

    assert values("base")["base_loss"] == pytest.approx(math.log(3), abs=0.3)
    for of in map(values, ("elbo", "global_token", "warm_start")):
        # Three prompts, and thirty steps on six families.
        assert of["validity"] > 0.7 and -0.5 < of["marginal_kl"] < 2
        assert of["consistency_chance"] == pytest.approx(1 / 3, abs=0.25)
        assert 0 < of["coverage_at_2"] <= of["coverage_at_5"] and of["strategies"] == 3
    assert values("elbo")["kl"] < values("global_token")["kl"]


def test_metrics_can_be_scored_again_from_the_saved_text(smoke):
    metrics = table(smoke, "metrics").filter(variant="global_token", group="grid")
    rows = table(smoke, "generations").filter(variant="global_token", group="grid")

    def labels(rows):
        return [set(label(*pair)) for pair in rows.select("prompt", "response").rows()]

    valid = [bool(each) for each in labels(rows.filter(kind="marginal"))]
    pairs = rows.filter(kind="pair").partition_by("draw")
    assert all(pair["z"].n_unique() == 1 and pair["prompt"].n_unique() == 2 for pair in pairs)
    hits = [bool(set.intersection(*labels(pair))) for pair in pairs]
    for name, outcomes in {"validity": valid, "consistency": hits}.items():
        assert any(outcomes)
        reported = metrics.filter(metric=name)["value"].item()
        assert reported == pytest.approx(sum(outcomes) / len(outcomes))


def test_only_test_prompts_are_generated_on_and_only_training_samples_set_the_scale(smoke):
    samples = table(smoke, "samples").join(table(smoke, "reference"), "sample_id")
    assert samples.unique(["prompt", "split"])["prompt"].is_unique().all()
    assert set(table(smoke, "generations")["prompt"]) == set(samples.filter(split="test")["prompt"])
    scale = samples.filter(split="train")["surprisal"].list.mean().mean()
    assert samples["scale"].unique().item() == pytest.approx(scale)


def test_the_base_is_an_ordinary_hugging_face_model(smoke):
    folder = smoke.folder / "results/smoke/base"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("grid:1,2>3,4\n", return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(folder)
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=40)[0]
    assert re.fullmatch(r"grid:1,2>3,4\n(\d,\d;)+ans:\d<end>", tokenizer.decode(ids))


def test_the_report_stands_alone(smoke):
    page = (smoke.folder / "results/smoke/report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^",]*)', page)
    assert sources == ["data:image/png;base64"] * 9
    assert page.index('class="headline"') < page.index("<table") < page.index("<img")


def test_progress_is_on_the_terminal_and_the_curves_are_in_the_log(smoke):
    assert re.search(r"\[train\.elbo\.0\] training .* left", smoke.output)
    assert "expect collapse" in smoke.output
    log = (smoke.folder / "results/smoke/logs/train.elbo.0.log").read_text()
    assert re.search(r"step 30: R [\d.]+, KL [\d.]+, beta 1\n", log)
    assert set(table(smoke, "dynamics").filter(variant="elbo")["step"]) == {0, 15, 30}


def test_a_second_run_does_nothing(smoke):
    assert "Nothing to be done" in smoke.snakemake(*SMOKE)


def test_changing_one_beta_reruns_that_variant_and_what_follows(smoke):
    planned = smoke.planned(*SMOKE, "--config", "variants={global_token: {beta: 1e-4}}")
    assert planned == jobs_of("global_token") | AFTER_GENERATING


def test_editing_the_objective_reruns_training_but_not_sampling(smoke):
    with smoke.edited("model/training/objective.py", "beta * kl", "2 * beta * kl"):
        assert (
            smoke.planned(*SMOKE)
            == jobs_of("elbo", "global_token", "warm_start") | AFTER_GENERATING | STEERING
        )


def test_editing_a_figure_or_the_page_reruns_no_model(smoke):
    with smoke.edited("report/figures/comparison.py", '"Validity"', '"Fidelity"'):
        assert smoke.planned(*SMOKE) == {"figures", "report"}
    with smoke.edited("report/templates/report.html", "<h2>Figures", "<h2>Plots"):
        assert smoke.planned(*SMOKE) == {"report"}


def test_editing_a_docstring_reruns_nothing(smoke):
    with smoke.edited("model/backbone/passes.py", "Forward passes", "Passes"):
        assert smoke.planned(*SMOKE) == set()


def descendants(checkout, rule, *arguments):
    """The rule of each job that descends from this rule's."""
    output = checkout.snakemake("--d3dag", *arguments)
    dag = json.loads(output[output.index("{") : output.rindex("}") + 1])
    rule_of = {node["id"]: node["value"]["rule"] for node in dag["nodes"]}
    reached = {job for job, own in rule_of.items() if own == rule}
    for _ in rule_of:
        reached |= {link["v"] for link in dag["edges"] if link["u"] in reached}
    return sorted(rule_of[job] for job in reached)


@pytest.mark.parametrize("ceiling", [False, True])
def test_only_evaluation_and_the_supervised_ceiling_descend_from_the_labels(checkout, ceiling):
    variants = [name for name in DEFAULTS["variants"] if ceiling or name != "supervised"]
    expected = ["label", "probe", "evaluate", "figures", "report", "all"]
    expected += ["assign_labels", "train", "generate", "collect", "finish_model"] if ceiling else []
    assert descendants(checkout, "label", "--config", f"run={variants}") == sorted(expected)


def test_no_search_or_training_descends_from_a_verdict(checkout):
    config = ["--configfile", "experiments/search.yaml", "--config", "run=[warm_start, product]"]
    assert set(descendants(checkout, "verify", *config)) == {
        "verify",
        "choose_best",
        "finish_model",
        "evaluate_payoff",
        "report",
        "all",
    }


def test_full_trains_the_main_variants_on_three_seeds_and_the_rest_on_one(checkout):
    planned = checkout.planned("--configfile", "experiments/full.yaml")
    seeds = Counter(job.rpartition(".")[0][6:] for job in planned if job.startswith("train."))
    main = {*DEFAULTS["run"], "hard_em"} - {
        "mixture",
        "guided",
    }
    assert {name for name, count in seeds.items() if count == 3} == main
    assert set(seeds) >= set(DEFAULTS["variants"]) - {"product", "mixture", "guided"}


def test_paper_plans_to_fine_tune_its_model(checkout):
    planned = checkout.planned("--configfile", "experiments/paper.yaml")
    assert {"fit_base", "train.global_token.0", "report"} <= planned


def test_a_fitted_model_can_be_fine_tuned(smoke):
    overrides = "base={model: results/smoke/base, fine_tune: true, steps: 2}"
    smoke.snakemake("results/tuned/base", *SMOKE, "--config", "name=tuned", overrides)
    before, after = (
        AutoModelForCausalLM.from_pretrained(
            smoke.folder / "results" / name / "base"
        ).lm_head.weight
        for name in ("smoke", "tuned")
    )
    assert 0 < (before - after).abs().max() < 1e-3


def test_a_change_of_the_samples_reruns_them_though_their_shards_are_gone(smoke):
    assert "sample_shard.0" in smoke.planned(*SMOKE, "--config", "sample={per_prompt: 9}")


def test_saving_memory_reruns_no_model(smoke):
    limits = "compute={tokens_per_pass: 99, sampling_batch: 9, gradient_checkpointing: true}"
    assert smoke.planned(*SMOKE, "--config", limits) == {"report"}


def test_the_supervised_ceiling_is_marked_and_never_the_headline(smoke, tmp_path):
    smoke = copy.copy(smoke)
    smoke.folder = shutil.copytree(smoke.folder, tmp_path / "moved")
    smoke.snakemake(*SMOKE, "--touch")
    smoke.snakemake(*SMOKE, "--config", "run=[warm_start, supervised]")
    page = (smoke.folder / "results/smoke/report.html").read_text()
    assert "<th>supervised (uses labels)</th>" in page and "<th>supervised</th>" not in page
    assert "supervised" not in re.search(r'class="headline">.*', page)[0]
    assert set(table(smoke, "metrics")["variant"]) == {"base", "warm_start", "supervised"}
