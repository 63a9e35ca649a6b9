"""Measure a guided generator's marginal_kl on held-out samples, for each leading axis alone."""

from pathlib import Path

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.folders.guides import load_model
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.replay import marginal_kls
from unbraid.model.guiding.training_data import LabelledSamples
from unbraid.model.steering.trials import dial_settings
from unbraid.settings.schema import Compute
from unbraid.storage.tables import write_table


def run(
    samples: Path,
    states: Path,
    found: Path,
    values: Path,
    assignments: Path,
    base: Path,
    factorization: Path,
    out: Path,
    *,
    variant: str,
    seed: int,
    split: str,
    dial: list[float],
    compute: Compute,
) -> None:
    """`dial` has the multiples of the chosen strengths that are measured too."""
    model, _ = load_model(factorization, Loading.of(compute), base)
    assert isinstance(model, Guided)
    inputs = samples, states, found, values, assignments, base
    labelled = LabelledSamples(*inputs, model.base, compute["tokens_per_pass"])
    rows = labelled.replayed(split)
    strengths = torch.tensor([1, *dial])[:, None] * model.strengths.cpu()
    parts = labelled.whole(rows, model.head.reads_hidden_states)
    kls = torch.cat([marginal_kls(model.head, part, strengths) for part in parts])
    results = []
    for row, own in zip(rows, kls, strict=True):
        index = model.latent.group_index(row["group"])
        about = {"variant": variant, "seed": seed} | {k: row[k] for k in ("group", "prompt_id")}
        for axis in range(len(model.latent.axes_of(index))):
            settings = dial_settings(model.strength_of(index, axis), dial)
            of_axis = own[:, int(model.latent.head_index(index, axis))].tolist()
            for setting, kl in zip(settings, of_axis, strict=True):
                results.append(about | setting | {"axis": axis, "marginal_kl": kl})
    write_table(out, "fidelity", results, {"split": split})
