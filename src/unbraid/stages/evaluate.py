"""Score every model's generations: against the withheld labels, where there are any."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from unbraid.evaluation.bootstrap import Bootstrap, mean_over_groups
from unbraid.evaluation.frames import read_frame, write_csv
from unbraid.evaluation.likelihood_metrics import likelihood_metrics
from unbraid.evaluation.strategy_metrics import (
    Metrics,
    generation_metrics,
    marginal_metrics,
    posterior_metrics,
)
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.tables import Row, write_table
from unbraid.tasks.benchmark import FAMILIES, label

if TYPE_CHECKING:
    from unbraid.config.schema import Evaluate


def run(
    samples: Path,
    reference: Path,
    labels: Path | None,
    generations: Path,
    inferences: list[Path],
    snapshot_generations: list[Path],
    out: Path,
    csv: Path,
    dynamics: Path,
    *,
    evaluate: Evaluate,
    split: str,
    separators: list[str],
) -> None:
    held_out = _held_out_samples(samples, reference, labels, split)
    inferred = read_frame(inferences, "inferences").join(
        held_out, "sample_id", maintain_order="left"
    )
    bootstraps = {
        group: Bootstrap(rows["prompt_id"], evaluate["bootstrap"], stable_seed(group))
        for (group,), rows in held_out.group_by("group")
    }

    def labelled(rows: pl.DataFrame) -> pl.DataFrame:
        pairs = rows.select("prompt", "response").iter_rows()
        found = [label(prompt, response, separators) for prompt, response in pairs]
        return rows.with_columns(pl.Series("label", found, pl.List(pl.String)))

    def measure(rows: pl.DataFrame) -> Metrics:
        variant, seed, group = rows.select("variant", "seed", "group").row(0)
        bootstrap, base_samples = bootstraps[group], held_out.filter(group=group)
        marginal = rows.filter(kind="marginal")
        metrics = {
            "finished": bootstrap.mean(marginal["finished"].to_list(), marginal["prompt_id"])
        }
        posterior = inferred.filter(variant=variant, seed=seed, group=group)
        if variant == "base":
            losses = (-base_samples["log_base"]).to_list()
            metrics["base_loss"] = bootstrap.mean(losses, base_samples["prompt_id"])
        else:
            metrics |= likelihood_metrics(posterior, bootstrap)
        if labels:
            strategies = list(FAMILIES[group].strategies)
            metrics |= generation_metrics(labelled(rows), base_samples, strategies, bootstrap)
            if variant != "base":
                metrics |= posterior_metrics(posterior, bootstrap)
        return metrics

    def measure_snapshot(rows: pl.DataFrame) -> Metrics:
        return marginal_metrics(labelled(rows), bootstraps[rows["group"][0]]) if labels else {}

    settings = {"evaluate": evaluate, "split": split}
    final = read_frame(generations, "generations")
    write_table(out, "metrics", list(_tabulate(final, ["variant", "seed"], measure)), settings)
    write_csv(read_frame(out, "metrics"), csv)
    snapshots = read_frame(snapshot_generations, "snapshot_generations")
    over_time = _tabulate(snapshots, ["variant", "seed", "step"], measure_snapshot)
    write_table(dynamics, "dynamics", list(over_time), settings)


def _held_out_samples(
    samples: Path, reference: Path, labels: Path | None, split: str
) -> pl.DataFrame:
    log_base = -pl.col("surprisal").cast(pl.List(pl.Float64)).list.sum()
    scores = read_frame(reference, "reference").select("sample_id", log_base=log_base)
    frame = read_frame(samples, "samples").filter(split=split).join(scores, "sample_id")
    if labels:
        frame = frame.join(read_frame(labels, "labels"), "sample_id")
    return frame.sort("sample_id")


def _tabulate(
    generations: pl.DataFrame, keys: list[str], measure: Callable[[pl.DataFrame], Metrics]
) -> Iterator[Row]:
    """For each model that `keys` pick out: its metrics on each group, and their means as `all`."""
    for model in track(generations.partition_by(keys), "evaluating"):
        groups = {rows["group"][0]: measure(rows) for rows in model.partition_by("group")}
        each = list(groups.values())
        groups["all"] = {name: mean_over_groups([m[name] for m in each]) for name in each[0]}
        names = model.select(keys).row(0, named=True)
        for group, metrics in groups.items():
            for name, estimate in metrics.items():
                yield names | {"group": group, "metric": name} | estimate.to_row()
