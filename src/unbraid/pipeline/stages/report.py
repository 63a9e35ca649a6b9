"""Write the report, and beside it the whole config that it describes."""

from pathlib import Path

import pyarrow.compute as pc

from unbraid.analysis.calibration import calibration
from unbraid.analysis.payoff import PayoffTables
from unbraid.analysis.variants import marked
from unbraid.axes.axes import Axes
from unbraid.axes.strategies import NamedAxis
from unbraid.pipeline.axis_numbers import read_by_place
from unbraid.pipeline.labelling import Labelling, labeller_for
from unbraid.report.accuracy import named_with_accuracy, on_taught_axes
from unbraid.report.payoff import payoffs
from unbraid.report.steering import comparisons
from unbraid.report.training_page import render
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Config
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.frames import Table, read_frame
from unbraid.storage.tables import Row, among, read_manifest, read_parts, read_rows, read_table


def run(
    metrics: Path,
    generations: Path,
    samples: Path,
    reference: Path,
    models: list[Path],
    clusters: list[Path],
    figures: Path,
    axes: Path | None,
    found: Path | None,
    steering: Path | None,
    guided: list[Path],
    payoff: Path | None,
    by_prompt: Path | None,
    out: Path,
    resolved_config: Path,
    *,
    config: Config,
    supervised: list[str],
    guides: list[str],
    steered: list[tuple[str, int]],
    labelling: Labelling | None,
) -> None:
    seed = config["seeds"][0]
    first_seed = pc.field("seed") == seed
    centres = read_frame(generations, "generations", first_seed & among("kind", ["centre"]))
    of_model = _axes_of(models, steered)
    label, compared = labeller_for(labelling) if labelling else None, []
    if steering:
        responses = read_frame(guided, "steered")
        compared = comparisons(read_by_place(steering), of_model, responses, label)
    paid, fitted = [], Axes.load(found).named(config["axes"]) if found else None
    on_axes = axes.read_text(encoding="utf-8").strip().splitlines()[:1] if axes else []
    on_axes += on_taught_axes(fitted) if fitted else []
    if payoff and by_prompt:
        named = named_with_accuracy(fitted) if fitted else of_model
        paid = payoffs(PayoffTables(Table(payoff), Table(by_prompt)), named)
    page = render(
        config,
        marked(read_frame(metrics, "metrics"), supervised),
        marked(centres, supervised),
        [row for path in clusters for row in read_rows(path, "clusters")],
        bool(clusters),
        {
            folder.parent.name: _names_of_codes(read_manifest(folder, "factorization"))
            for folder in models
            if folder.name == str(seed)
        },
        figures,
        next(read_parts(reference, "reference", ["scale"]))["scale"][0].as_py(),
        calibration(read_parts(reference, "reference")),
        label,
        pc.mean(read_table(samples, "samples", ["finished"])["finished"].cast("int8")).as_py(),
        " ".join(on_axes) or None,
        compared,
        paid,
        guides,
    )
    out.write_text(page, encoding="utf-8")
    resolved_config.write_text(as_yaml(config), encoding="utf-8")


def _names_of_codes(manifest: Row) -> dict[str, list[str | None]]:
    """Return each group's names of codes. A guide has a code for each value of each axis."""
    of_guide = manifest.get("axes", {}).items()
    values = {group: [name for axis in own for name in axis["values"]] for group, own in of_guide}
    return dict(manifest.get("names", values))


def _axes_of(models: list[Path], jobs: list[tuple[str, int]]) -> dict[str, list[NamedAxis]]:
    """Return the axes of the first job's model, or none if there is no job."""
    for variant, seed in jobs:
        manifest = read_manifest(models[0].parents[1] / variant / str(seed), "factorization")
        return manifest.get("axes") or {
            group: [
                NamedAxis(
                    number=manifest.get("flat_axis", {}).get(group, 0),
                    name=FLAT_AXIS,
                    values=manifest.get("names", {}).get(group) or [None] * count,
                )
            ]
            for group, count in manifest["codes"].items()
        }
    return {}
