"""Search each group for axes, and give every response its value on each."""

from pathlib import Path

from unbraid.axes.fitting import fit_axes
from unbraid.axes.tables import read_values
from unbraid.settings.schema import Assign, Discover
from unbraid.storage.frames import Table


def run(
    responses: Path,
    features: list[Path],
    feature_indices: list[Path],
    partition: Path | None,
    out: Path,
    values: Path,
    *,
    discover: Discover,
    define: dict[str, str],
    assign: Assign | None,
    use_groups: bool,
    seed: int,
    searches_all: bool,
) -> None:
    table, model = Table(responses), None
    if assign:
        from unbraid.model.features.axis_search import FeatureSearch  # torch is slow to import
        from unbraid.model.features.stored import StoredFeatures

        assigned = Table(partition).frame() if partition else None
        model = FeatureSearch(StoredFeatures(features, feature_indices), assign, assigned)
    axes = fit_axes(
        table, discover, seed, use_groups, define, model=model, holds_out=not searches_all
    )
    axes.save(out)
    read_values(axes, table, values, model.features if model else None)
