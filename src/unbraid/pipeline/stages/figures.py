"""Draw every figure as PNG and PDF, with the captions in the folder's manifest."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from unbraid.analysis.variants import USES_LABELS, best_variant, marked
from unbraid.pipeline.axis_numbers import read_by_place
from unbraid.report.figures import base_model, comparison, latent
from unbraid.report.figures.comparison import control_against_kl
from unbraid.report.figures.latent import information_by_position, training
from unbraid.report.figures.style import Captioned, save
from unbraid.settings.schema import Training
from unbraid.storage.frames import read_frame, read_held_out, variants_in
from unbraid.storage.tables import read_manifest, write_manifest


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
    steering: Path | None,
    guide: Path | None,
    out: Path,
    *,
    split: str,
    variants: dict[str, Training],
    main: list[str],
    supervised: list[str],
    own_prompts: bool,
    trust_remote_code: bool,
) -> None:
    """Figures with a line or a column for each variant show only the `main` ones.

    `variants` are those that have metrics, and `guide` is the folder of a guided model.
    """

    def read(paths: Path | list[Path], name: str) -> pl.DataFrame:
        return marked(read_frame(paths, name), supervised)

    is_main = pl.col("variant").str.strip_suffix(USES_LABELS).is_in([*main, "base"])
    results, inferred = read(metrics, "metrics"), read(inferences, "inferences")
    results = results.filter(
        pl.col("variant").str.strip_suffix(USES_LABELS).is_in([*variants, "base"])
    )
    held_out = read_held_out(samples, reference, labels, split)
    drawn: dict[str, Captioned] = {}
    if steering and guide and "dial" in (steered := read_by_place(steering))["method"]:
        drawn["dial"] = control_against_kl(steered, read_manifest(guide, "factorization")["axes"])
    has_a_choice = (pl.col("router").list.max() < 1).any().over("variant", "group")
    coded = inferred.join(held_out, "sample_id", maintain_order="left").filter(has_a_choice)
    if own_prompts and len(coded):
        drawn["information"] = information_by_position(coded)
    if variants:
        drawn["methods"] = comparison.methods(results)
    if labels:
        drawn["families"] = comparison.families(results)
        drawn["coverage"] = comparison.coverage(results.filter(is_main))
        over_time = read(snapshot_inferences, "snapshot_inferences").filter(is_main)
        drawn |= _of_latents(results, inferred, over_time, held_out)
        if found := comparison.sweeps(
            {n: row for n, row in variants.items() if n not in supervised}
        ):
            drawn["beta"] = comparison.beta_sweep(results, found)
    if len(history := read(histories, "history").filter(is_main)):
        drawn["training"] = training(history, read(dynamics, "dynamics").filter(is_main))
    if probes and len(probed := read_frame(probes, "probes")):
        drawn["probes"] = base_model.probes(probed)
    if weighted := [name for name, row in variants.items() if row["token_weights"] == "surprisal"]:
        name = weighted[0]
        drawn["tokens"] = _one_response(held_out, base, trust_remote_code, name, variants[name])

    out.mkdir()
    for name, plot in drawn.items():
        save(plot.figure, out / f"{name}.png", out / f"{name}.pdf")
    captions = {name: plot.caption for name, plot in drawn.items()}
    write_manifest(out, "figures", {}, captions=captions)


def _of_latents(
    results: pl.DataFrame, inferred: pl.DataFrame, over_time: pl.DataFrame, held_out: pl.DataFrame
) -> Iterator[tuple[str, Captioned]]:
    final = latent.with_strategies(inferred, held_out)
    if len(coded := final.drop_nulls("code")):
        yield "codes", latent.code_tables(coded)
    if gaussians := variants_in(over_time):
        is_gaussian = pl.col("variant").is_in(gaussians)
        yield "latent", latent.latent_spaces(final.filter(is_gaussian))
        best = best_variant(results.filter(is_gaussian))
        over_time = latent.with_strategies(over_time, held_out)
        yield "latent_over_training", latent.latent_over_training(over_time, best)


def _one_response(
    scored: pl.DataFrame, base: Path, trust_remote_code: bool, variant: str, row: Training
) -> Captioned:
    # Only this figure needs torch, which takes seconds to import.
    import torch

    from unbraid.model.backbone.loading import load_tokenizer
    from unbraid.model.training.objective import token_weights

    tokenizer = load_tokenizer(base, trust_remote_code)
    ranked = scored.sort(pl.col("surprisal").list.sum(), "sample_id")
    sample = ranked.row(len(ranked) // 2, named=True)
    texts = [str(tokenizer.decode([token])) for token in sample["response_ids"]]
    surprisal = torch.tensor([sample["surprisal"]])
    weights = token_weights(surprisal, torch.ones_like(surprisal), row)[0].tolist()
    return base_model.tokens(sample["prompt"], texts, sample["surprisal"], weights, variant)
