"""Score every model's generations: against the withheld labels, where there are any."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import polars as pl

from unbraid.analysis.estimates import Bootstrap, mean_over_groups
from unbraid.analysis.metrics import (
    Metrics,
    generation_metrics,
    likelihood_metrics,
    marginal_metrics,
    posterior_metrics,
)
from unbraid.analysis.transfer import transfer_metrics
from unbraid.errors import UserError
from unbraid.pipeline.labelling import Labelling, labeller_for
from unbraid.progress import track
from unbraid.research.benchmark.traces import FAMILIES
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Evaluate
from unbraid.storage.frames import read_frame, read_held_out, write_csv
from unbraid.storage.tables import Row, write_table


def run(
    samples: Path,
    reference: Path,
    labels: Path | None,
    generations: Path,
    inferences: list[Path],
    fidelity: list[Path],
    snapshot_generations: list[Path],
    out: Path,
    csv: Path,
    dynamics: Path,
    *,
    evaluate: Evaluate,
    split: str,
    labelling: Labelling,
) -> None:
    log_base = -pl.col("surprisal").cast(pl.List(pl.Float64)).list.sum()
    held_out = read_held_out(samples, reference, labels, split).with_columns(log_base=log_base)
    label = labeller_for(labelling)
    inferred = read_frame(inferences, "inferences").join(
        held_out, "sample_id", maintain_order="left", suffix="_of_reference"
    )
    # Up to release 0.5, the reference pass held the exact value.
    inferred = inferred.with_columns(log_base=pl.coalesce("log_base", "log_base_of_reference"))
    bootstraps = {
        group: Bootstrap(rows["prompt_id"], evaluate["bootstrap"], stable_seed(group))
        for (group,), rows in held_out.group_by("group")
    }

    def labelled(rows: pl.DataFrame) -> pl.DataFrame:
        pairs = rows.select("prompt", "response").iter_rows()
        found = [label(prompt, response) for prompt, response in pairs]
        return rows.with_columns(pl.Series("label", found, pl.List(pl.String)))

    @cache
    def strategies_in(group: str) -> list[str]:
        """List a group's strategies. For a user's labeller, those are the labels of the samples."""
        if not labelling["labeller"]:
            return list(FAMILIES[group].strategies)
        seen = {name for names in held_out.filter(group=group)["label"].to_list() for name in names}
        if not seen:
            raise UserError(
                f"The labeller gave no strategy to any {split} response in the group {group!r}. "
                "Check it against samples.parquet."
            )
        return sorted(seen)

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
            # A guide's posterior is its readers', so it has no inferences.
            metrics |= likelihood_metrics(posterior, bootstrap) if len(posterior) else {}
            metrics |= transfer_metrics(rows, bootstrap)
        if labels:
            strategies = strategies_in(group)
            metrics |= generation_metrics(labelled(rows), base_samples, strategies, bootstrap)
            if len(posterior):
                metrics |= posterior_metrics(posterior, bootstrap)
        return metrics

    def measure_snapshot(rows: pl.DataFrame) -> Metrics:
        return marginal_metrics(labelled(rows), bootstraps[rows["group"][0]])

    def measure_guide(rows: pl.DataFrame) -> Metrics:
        """Average a guide's marginal_kl, which is for one axis at a time, over the leading axes."""
        bootstrap = bootstraps[rows["group"][0]]
        return {"marginal_kl": bootstrap.mean(rows["marginal_kl"].to_list(), rows["prompt_id"])}

    settings, job = {"evaluate": evaluate, "split": split}, ["variant", "seed"]
    guided = read_frame(fidelity, "fidelity").filter(pl.col("method") != "dial")
    final = read_frame(generations, "generations")
    final = final.filter((pl.col("kind") == "marginal").any().over("variant"))
    results = [*_tabulate(final, job, measure), *_tabulate(guided, job, measure_guide)]
    write_table(out, "metrics", results, settings)
    write_csv(read_frame(out, "metrics"), csv)
    snapshots = read_frame(snapshot_generations, "snapshot_generations")
    over_time = _tabulate(snapshots, ["variant", "seed", "step"], measure_snapshot)
    write_table(dynamics, "dynamics", list(over_time), settings)


def _tabulate(
    generations: pl.DataFrame, keys: list[str], measure: Callable[[pl.DataFrame], Metrics]
) -> Iterator[Row]:
    """Yield the metrics of each model (by `keys`) on each group, and their means as `all`."""
    for model in track(generations.partition_by(keys), "evaluating"):
        groups = {rows["group"][0]: measure(rows) for rows in model.partition_by("group")}
        each = list(groups.values())
        groups["all"] = {
            name: mean_over_groups([metrics[name] for metrics in each if name in metrics])
            for name in dict.fromkeys(name for metrics in each for name in metrics)
        }
        names = model.select(keys).row(0, named=True)
        for group, metrics in groups.items():
            for name, estimate in metrics.items():
                yield names | {"group": group, "metric": name} | estimate.to_row()
