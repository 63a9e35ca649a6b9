"""Compute the withheld labels of the samples. Only evaluation and `supervised` read them."""

from pathlib import Path

from unbraid.pipeline.labelling import Labelling, labeller_for
from unbraid.storage.tables import read_parts, write_parts


def run(samples: Path, out: Path, *, labelling: Labelling) -> None:
    label = labeller_for(labelling)
    parts = (
        [row | {"label": label(row["prompt"], row["response"])} for row in part.to_pylist()]
        for part in read_parts(samples, "samples", ["sample_id", "prompt", "response"])
    )
    write_parts(out, "labels", parts, labelling)
