"""A pretrained model and a file of prompts, through real Snakemake."""

import json

import polars as pl
import pytest
import yaml
from markupsafe import escape
from support import SMOL

from unbraid.model.backbone.loading import load_base
from unbraid.model.backbone.text import encode_prompts
from unbraid.model.folders.base_folders import locate
from unbraid.model.folders.factorizations import load_factorization

GROUP = "=<b>$x_{$"


def test_from_plain_prompts_to_a_report_without_labels(checkout):
    prompts = [f"<script>alert({n})</script> {{{{ n }}}} What's this? שלום" for n in range(6)]
    lines = [json.dumps({"prompt": prompt, "group": GROUP}) for prompt in prompts]
    (checkout.folder / "my prompts.jsonl").write_text("\n".join(lines))
    overlay = {
        "run": ["global_token"],
        "prompts": {"file": "my prompts.jsonl"},
        "base": {"model": SMOL},
        "sample": {"per_prompt": 2, "max_new_tokens": 4},
        "train": {"steps": 2, "batch_size": 2, "snapshots": 0},
        "generate": {"draws": 2, "snapshot_draws": 1, "scored_samples": 2, "importance_draws": 2},
    }
    (checkout.folder / "mine.yaml").write_text(yaml.safe_dump(overlay))
    output = checkout.snakemake("--configfile", "mine.yaml")
    results = checkout.folder / "results" / "default"

    assert "reached sample.max_new_tokens" in output
    assert not (results / "labels.parquet").exists()
    metrics = pl.read_csv(results / "metrics.csv").filter(variant="global_token")
    on_transfer = {"transfer", "transfer_chance", "repeatability"}
    assert (
        set(metrics["metric"]) == {"kl", "marginal_kl", "loss_explained", "finished"} | on_transfer
    )
    assert set(metrics["group"]) == {f"'{GROUP}", "all"}
    value = dict(metrics.filter(group="all").select("metric", "value").rows())
    # Two steps leave the generator next to the base model, and the posterior as narrow as it began.
    assert abs(value["marginal_kl"]) < 1 and abs(value["loss_explained"]) < 1 and value["kl"] > 1
    drawn = pl.read_parquet(results / "generations.parquet")
    drawn = drawn.filter(variant="global_token", kind="marginal")
    assert value["finished"] == drawn["finished"].mean()
    samples = pl.read_parquet(results / "samples.parquet").filter(split="test")
    scores = samples.join(pl.read_parquet(results / "reference.parquet"), "sample_id")
    base_loss = pl.read_csv(results / "metrics.csv").filter(metric="base_loss", group="all")[
        "value"
    ]
    assert base_loss.item() == pytest.approx(scores["surprisal"].list.sum().mean(), rel=1e-4)
    page = (results / "report.html").read_text()
    assert "<th>transfer</th>" in page
    assert "<script" not in page and "<b>" not in page
    assert sum(escape(prompt) in page for prompt in prompts) == 2

    folder = results / "models" / "global_token" / "0"
    pin = json.loads((folder / "unbraid.json").read_text())["pin"]
    assert (pin["name"], len(pin["revision"])) == (SMOL, 40)
    assert not (folder / "base").exists()
    _, tokenizer = load_factorization(folder)
    sample = pl.read_parquet(results / "samples.parquet").row(0, named=True)
    assert tokenizer.decode(sample["prompt_ids"]).endswith("<|im_start|>assistant\n")


def test_papers_base_model_is_fine_tuned_on_the_benchmark(checkout):
    small = f"base={{model: {SMOL}, steps: 2, batch_size: 2}}"
    checkout.snakemake(
        "results/paper/base", "--configfile", "experiments/paper.yaml", "--config", small
    )
    folders = locate(SMOL, None)[0], checkout.folder / "results/paper/base"
    (before, _), (after, tokenizer) = (load_base(folder) for folder in folders)
    assert 0 < (before.lm_head.weight - after.lm_head.weight).abs().max() < 1e-3
    assert tokenizer.decode(encode_prompts(tokenizer, ["add:1+2"])[0]) == "add:1+2\n"


def test_a_misspelt_key_is_refused_before_any_job(checkout):
    output = checkout.snakemake("--config", "train={stpes: 3}", fails=True)
    assert "train.stpes: no such key. The nearest is train.steps." in output
    assert not (checkout.folder / "results").exists()


def test_the_cause_of_a_failed_job_is_repeated_at_the_end(checkout):
    (checkout.folder / "p.jsonl").write_text("Just text\n")
    overrides = ["prompts={file: p.jsonl}", f"base={{model: {SMOL}}}"]
    output = checkout.snakemake(
        "results/default/prompts.parquet", "--config", *overrides, fails=True
    )
    assert "p.jsonl, line 1: not JSON" in "".join(output.splitlines()[-6:])
