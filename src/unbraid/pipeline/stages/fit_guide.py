"""Fit the guided generator's head, and choose each axis's strength on validation prompts."""

from pathlib import Path

from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.folders.factorizations import describe_folder
from unbraid.model.folders.guides import head_sizes, save_head
from unbraid.model.guiding.fitting import fit_head, strengths_within
from unbraid.model.guiding.head import embedding_table
from unbraid.model.guiding.training_data import LabelledSamples
from unbraid.model.samples import cap_of, framing_of
from unbraid.settings.schema import Compute, Training
from unbraid.storage.tables import Row


def run(
    samples: Path,
    states: Path,
    found: Path,
    values: Path,
    assignments: Path,
    base: Path,
    out: Path,
    *,
    seed: int,
    training: Training,
    most_kl: float,
    compute: Compute,
) -> None:
    labelled = LabelledSamples(samples, states, found, values, assignments, base)
    leading, axes = labelled.leading, labelled.axes
    embeddings = embedding_table(load_base(base, Loading.of(compute))[0])
    sizes = {group: [len(axis.values) for axis in own] for group, own in axes.items()}
    is_rate = [*(axis.unit == "sentence" for own in axes.values() for axis in own), False]
    training_data = labelled.responses(labelled.rows("train"))
    head = fit_head(training_data, head_sizes(sizes), is_rate, embeddings, seed)
    del training_data
    held_out = labelled.responses(labelled.rows("validation"))
    strengths = strengths_within(most_kl, head, held_out, embeddings)
    out.mkdir()
    save_head(head, out)
    facts: Row = {"codes": sizes, "leading": {group: len(own) for group, own in leading.items()}}
    facts |= {"strengths": strengths, "max_new_tokens": cap_of(samples)} | framing_of(samples)
    describe_folder(out, base, training, seed, **facts)
