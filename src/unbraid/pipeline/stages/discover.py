"""Search each group for axes, and give every response its value on each."""

from dataclasses import replace
from pathlib import Path

from unbraid import __version__
from unbraid.axes.adding import without_added_axes
from unbraid.axes.axes import Axes
from unbraid.axes.checks import with_checked_values, with_earlier_checks
from unbraid.axes.fitting import axes_to_keep, fit_axes, search_settings
from unbraid.axes.tables import read_values
from unbraid.settings.schema import Compute, Config
from unbraid.storage.frames import Table


def run(
    responses: Path,
    features: list[Path],
    feature_indices: list[Path],
    partition: Path | None,
    out: Path,
    values: Path,
    *,
    whole_config: Config,
    earlier: str,
    code: str | None,
    samples: Path | None = None,
    base: Path | None = None,
    compute: Compute | None = None,
) -> None:
    """Keep the `earlier` axes, unless their settings, their data or a checkout's `code` changed.

    So a new definition reruns this job, but not the search. Axes that a comparison added are
    removed, since a run with a model compares levels after the workflow. With `samples` and
    `base`, the model's features are computed here, for the groups that need them.
    """
    table, config, model = Table(responses), whole_config, None
    if features or base:
        from unbraid.model.features.axis_search import FeatureSearch  # torch is slow to import
        from unbraid.model.features.stored import FeaturesOnDemand, StoredFeatures

        assigned = Table(partition).frame() if partition else None
        on_demand = (
            FeaturesOnDemand(samples, base, compute) if samples and base and compute else None
        )
        stored = on_demand or StoredFeatures(features, feature_indices)
        model = FeatureSearch(stored, config["assign"], assigned, is_selective=bool(on_demand))

    settings = search_settings(config) | {f"code of {__version__}": code}
    settings |= {"assign": config["assign"]} if model else {}
    settings |= {"use_model": config["discover"]["use_model"]} if model else {}
    kept = axes_to_keep(Path(earlier), settings, bool(model))
    # A sample's id does not depend on its text, so what the model made is compared by date.
    made = [*features, *filter(None, [partition]), *[responses] * (table.content == "samples")]
    if kept and (not kept.were_applied_to(table) or any(_is_newer(e, earlier) for e in made)):
        kept = None
    axes = fit_axes(table, config, kept=kept and without_added_axes(kept), model=model)
    axes = replace(_without_gaps(axes), fitted_with=kept.fitted_with if kept else settings)
    # A sample's id outlives its text, so checks last only as long as the axes are kept.
    (axes := with_earlier_checks(axes, kept)).save(out)
    read = read_values(axes, table, values, model.features if model else None)
    with_checked_values(axes, table, read, values)


def _is_newer(file: Path, other: str) -> bool:
    return file.stat().st_mtime > Path(other).stat().st_mtime


def _without_gaps(axes: Axes) -> Axes:
    """Close the gaps that deleted definitions left in the numbers, which training cannot have."""
    groups = {
        name: replace(group, axes=[replace(e, number=n) for n, e in enumerate(group.axes)])
        for name, group in axes.groups.items()
    }
    return replace(axes, groups=groups)
