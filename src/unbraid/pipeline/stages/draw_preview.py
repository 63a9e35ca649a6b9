"""The clusters that training would start from, for the user to judge."""

from pathlib import Path

import polars as pl

from unbraid.report.preview import as_text, preview_of
from unbraid.report.templating import fill
from unbraid.storage.frames import read_frame
from unbraid.storage.tables import among, read_rows


def run(
    samples: Path,
    assignments: Path,
    clusters: Path,
    out: Path,
    text: Path,
    *,
    name: str,
    codes: dict[str, dict[str, str]],
) -> None:
    assigned = read_frame(assignments, "assignments")
    rows = read_frame(samples, "samples", among("sample_id", assigned["sample_id"]))
    clustered: pl.DataFrame = assigned.join(rows.drop("group"), "sample_id").sort("group")
    previews = [
        preview_of(
            group,
            members,
            read_rows(clusters, "clusters", among("group", [group])),
            {int(cluster): word for cluster, word in codes.get(group, {}).items()},
        )
        for (group,), members in clustered.partition_by("group", as_dict=True).items()
    ]
    out.write_text(fill("preview.html", name=name, previews=previews), encoding="utf-8")
    page = str(out.with_name("preview.html").absolute())
    text.write_text("\n".join([*as_text(previews, page), ""]), encoding="utf-8")
