"""Measure a guided generator's marginal_kl on held-out samples, for each leading axis alone."""

from pathlib import Path

import torch

from unbraid.model.backbone.loading import Loading
from unbraid.model.folders.guides import load_model
from unbraid.model.guiding.fitting import Lessons, marginal_kls
from unbraid.model.guiding.guided import Guided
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
    """`dial` has the multiples of the chosen strengths that are measured beside those."""
    model, _ = load_model(factorization, Loading.of(compute), base)
    assert isinstance(model, Guided)
    lessons = Lessons(samples, states, found, values, assignments, base)
    rows = lessons.rows(split)
    strengths = torch.tensor([1, *dial])[:, None] * model.strengths.cpu()
    kls = marginal_kls(model.head, lessons.responses(rows), strengths, model.embeddings)
    results = []
    for row, own in zip(rows, kls, strict=True):
        place = model.latent.place_of(row["group"])
        about = {"variant": variant, "seed": seed} | {k: row[k] for k in ("group", "prompt_id")}
        for axis in range(len(model.latent.axes_of(place))):
            settings = dial_settings(model.strength_of(place, axis), dial)
            of_axis = own[:, int(model.latent.in_head(place, axis))].tolist()
            for setting, kl in zip(settings, of_axis, strict=True):
                results.append(about | setting | {"axis": axis, "marginal_kl": kl})
    write_table(out, "fidelity", results, {"split": split})
