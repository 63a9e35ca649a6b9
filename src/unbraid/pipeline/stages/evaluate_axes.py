"""Score the axes against the withheld labels, on held-out prompts, and beside any rivals."""

from functools import partial
from pathlib import Path

from unbraid.analysis.axis_metrics import score_axes
from unbraid.axes.axes import Axes
from unbraid.pipeline.labelling import Labelling, choices_for
from unbraid.settings.schema import Evaluate
from unbraid.storage.frames import Table, write_csv


def run(
    found: Path,
    values: Path,
    responses: Path,
    features: list[Path],
    feature_indices: list[Path],
    codes: Path | None,
    out: Path,
    csv: Path,
    *,
    labelling: Labelling,
    split: str,
    evaluate: Evaluate,
    seed: int,
) -> None:
    others = None
    if codes:
        from unbraid.model.evaluation.axis_rivals import rivals  # torch is slow to import
        from unbraid.model.features.stored import StoredFeatures

        code_of = dict(Table(codes).frame(["sample_id", "code"]).rows())
        stored = StoredFeatures(features, feature_indices)
        others = partial(rivals, features=stored, code_of=code_of, seed=seed)
    tables = Axes.load(found), Table(responses), Table(values)
    metrics = score_axes(*tables, choices_for(labelling), split, evaluate["bootstrap"], out, others)
    write_csv(metrics.frame(), csv, figures=4)
