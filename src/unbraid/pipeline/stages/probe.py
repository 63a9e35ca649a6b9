"""Probe where in the frozen model a response's labelled strategy can be read."""

from pathlib import Path

import numpy as np

from unbraid.analysis.estimates import Bootstrap
from unbraid.analysis.metrics import guess
from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.features.extraction import POSITIONS, read_states
from unbraid.model.samples import some_of_each_group
from unbraid.progress import track
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Compute, Evaluate
from unbraid.storage.tables import Row, among, read_rows, write_table

MAX_FITTED, MAX_HELD_OUT = 1500, 500  # samples of each group


def run(
    samples: Path,
    labels: Path,
    base: Path,
    out: Path,
    *,
    split: str,
    evaluate: Evaluate,
    compute: Compute,
) -> None:
    fitted = _singly_labelled(samples, labels, "train", MAX_FITTED)
    held_out = _singly_labelled(samples, labels, split, MAX_HELD_OUT)
    model, _ = load_base(base, Loading.of(compute))
    results: list[Row] = []
    groups = {row["group"] for row in fitted} & {row["group"] for row in held_out}
    for group in track(sorted(groups), "probing"):
        members = [row for row in fitted + held_out if row["group"] == group]
        states = read_states(model, examples_of(members), compute["tokens_per_pass"])
        strategies = np.array([row["strategy"] for row in members])
        fit = np.array([row["split"] == "train" for row in members])
        prompts = [row["prompt_id"] for row in members if row["split"] != "train"]
        bootstrap = Bootstrap(prompts, evaluate["bootstrap"], stable_seed(group))
        shuffled = np.random.default_rng(stable_seed(group)).permutation(strategies[fit])
        places_on = {"layer": range(states["layer"].shape[1]), "position": POSITIONS}
        for axis, places in places_on.items():
            for place, features in zip(places, states[axis].numpy().swapaxes(0, 1), strict=True):
                for metric, targets in {"accuracy": strategies[fit], "shuffled": shuffled}.items():
                    hits = guess(features[fit], targets, features[~fit]) == strategies[~fit]
                    results.append(
                        {"group": group, "axis": axis, "place": place, "metric": metric}
                        | bootstrap.mean(hits.tolist(), prompts).to_row()
                    )
    write_table(out, "probes", results, {"split": split, "evaluate": evaluate})


def _singly_labelled(samples: Path, labels: Path, split: str, limit: int) -> list[Row]:
    """Take up to `limit` samples of each group, and keep those that have exactly one strategy."""
    rows = some_of_each_group(samples, split, limit)
    found = read_rows(labels, "labels", among("sample_id", (row["sample_id"] for row in rows)))
    strategy_of = {row["sample_id"]: row["label"][0] for row in found if len(row["label"]) == 1}
    return [
        row | {"strategy": strategy_of[row["sample_id"]]}
        for row in rows
        if row["sample_id"] in strategy_of
    ]
