"""Extract the frozen model's features of each distinct training response, for the warm start."""

from pathlib import Path

from unbraid.model.features.stored import write_features
from unbraid.model.folders.base_folders import check_sampled_from
from unbraid.model.samples import distinct_responses
from unbraid.settings.schema import Compute
from unbraid.storage.tables import write_table


def run(
    samples: Path,
    base: Path,
    out: Path,
    feature_index: Path,
    scratch: Path,
    *,
    most_prompts: int,
    use_groups: bool,
    compute: Compute,
) -> None:
    """Row i of the tensors in `out` belongs to the samples in row i of `feature_index`."""
    check_sampled_from(base, samples)
    distinct = distinct_responses(samples, most_prompts, use_groups)
    write_features(distinct, base, compute, scratch, out)
    settings = {"most_prompts": most_prompts, "use_groups": use_groups}
    write_table(feature_index, "feature_index", distinct, settings)
