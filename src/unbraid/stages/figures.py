"""Every figure as PNG and PDF, with the captions in the folder's manifest."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import torch
from transformers import PreTrainedTokenizerBase

from unbraid.evaluation.frames import read_frame, read_held_out, variants_in
from unbraid.model.base import load_tokenizer
from unbraid.report import base_model, comparison, latent, sweep
from unbraid.report.dynamics import training
from unbraid.report.information import information_by_position
from unbraid.report.naming import marked
from unbraid.report.style import Captioned
from unbraid.report.summary import best_variant
from unbraid.tables import write_manifest
from unbraid.training.objective import token_weights

if TYPE_CHECKING:
    from unbraid.config.schema import Training


def run(
    metrics: Path,
    dynamics: Path,
    histories: list[Path],
    inferences: list[Path],
    snapshot_inferences: list[Path],
    samples: Path,
    reference: Path,
    base: Path,
    probes: Path | None,
    labels: Path | None,
    out: Path,
    *,
    split: str,
    variants: dict[str, Training],
    main: list[str],
    supervised: list[str],
    own_prompts: bool,
    trust_remote_code: bool,
) -> None:
    """Figures with a line or a column for each variant show only the `main` ones."""

    def read(paths: Path | list[Path], name: str, only_main: bool = False) -> pl.DataFrame:
        frame = read_frame(paths, name)
        is_main = pl.col("variant").is_in([*main, "base"])
        return marked(frame.filter(is_main) if only_main else frame, supervised)

    def figures() -> Iterator[tuple[str, Captioned]]:
        results, main_results = read(metrics, "metrics"), read(metrics, "metrics", True)
        sampled, inferred = (
            read_held_out(samples, reference, labels, split),
            read(inferences, "inferences"),
        )
        coded = inferred.drop_nulls("code").join(sampled, "sample_id", maintain_order="left")
        if own_prompts and len(coded := coded.filter(pl.col("router").list.max() < 1)):
            yield "information", information_by_position(coded)
        yield "methods", comparison.methods(results)
        if labels:
            yield "families", comparison.families(results)
            yield "coverage", comparison.coverage(main_results)
            final = latent.with_strategies(inferred, sampled)
            if len(coded := final.drop_nulls("code")):
                yield "codes", latent.code_tables(coded)
            over_time = read(snapshot_inferences, "snapshot_inferences", True)
            if shown := variants_in(over_time):
                yield "latent", latent.latent_spaces(final.filter(pl.col("variant").is_in(shown)))
                best = best_variant(results.filter(pl.col("variant").is_in(shown)))
                over_time = latent.with_strategies(over_time, sampled)
                yield "latent_over_training", latent.latent_over_training(over_time, best)
            if found := sweep.sweeps({n: r for n, r in variants.items() if n not in supervised}):
                yield "beta", sweep.beta_sweep(results, found)
        if len(history := read(histories, "history", True)):
            yield "training", training(history, read(dynamics, "dynamics", True))
        if probes and len(probed := read_frame(probes, "probes")):
            yield "probes", base_model.probes(probed)
        if weighted := [
            name for name in variants if variants[name]["token_weights"] == "surprisal"
        ]:
            tokenizer = load_tokenizer(base, trust_remote_code)
            yield "tokens", _one_response(sampled, tokenizer, weighted[0], variants[weighted[0]])

    out.mkdir(parents=True, exist_ok=True)
    captions = {}
    for name, each in figures():
        each.figure.savefig(out / f"{name}.png", dpi=160)
        each.figure.savefig(out / f"{name}.pdf", metadata={"CreationDate": None})
        captions[name] = each.caption
    write_manifest(out, "figures", {}, captions=captions)


def _one_response(
    scored: pl.DataFrame, tokenizer: PreTrainedTokenizerBase, variant: str, row: Training
) -> Captioned:
    ranked = scored.sort(pl.col("surprisal").list.sum(), "sample_id")
    sample = ranked.row(len(ranked) // 2, named=True)
    texts = [str(tokenizer.decode([token])) for token in sample["response_ids"]]
    surprisal = torch.tensor([sample["surprisal"]])
    weights = token_weights(surprisal, torch.ones_like(surprisal), row)[0].tolist()
    return base_model.tokens(sample["prompt"], texts, sample["surprisal"], weights, variant)
