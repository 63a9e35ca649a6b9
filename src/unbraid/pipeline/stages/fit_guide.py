"""Fit the guided generator's head, and choose each axis's strength on validation prompts."""

from pathlib import Path

from unbraid.model.backbone.loading import Loading, embedding_table, load_base
from unbraid.model.folders.factorizations import describe_folder
from unbraid.model.folders.guides import save_head
from unbraid.model.guiding.fitting import fit_head
from unbraid.model.guiding.head import head_sizes
from unbraid.model.guiding.replay import strengths_within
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
    model, inputs = load_base(base, Loading.of(compute))[0], (states, found, values, assignments)
    labelled = LabelledSamples(samples, *inputs, base, model, compute["tokens_per_pass"])
    leading, axes = labelled.leading, labelled.axes
    sizes = {group: [len(axis.values) for axis in own] for group, own in axes.items()}
    is_rate = [*(axis.unit == "sentence" for own in axes.values() for axis in own), False]
    head = fit_head(labelled.training(), head_sizes(sizes), is_rate, embedding_table(model), seed)
    strengths = strengths_within(most_kl, head, labelled.whole(labelled.replayed("validation")))
    out.mkdir()
    save_head(head, out)
    facts: Row = {"codes": sizes, "leading": {group: len(own) for group, own in leading.items()}}
    facts |= {"strengths": strengths, "max_new_tokens": cap_of(samples)} | framing_of(samples)
    describe_folder(out, base, training, seed, **facts)
