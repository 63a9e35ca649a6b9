"""One axis's values as the first codes, with their names."""

import json
from pathlib import Path

import polars as pl

from unbraid.data.response_frames import frames
from unbraid.discovery.axes.naming import group_of, read_found
from unbraid.storage.tables import read_parts, write_table


def run(
    found: Path, values: Path, responses: Path, out: Path, names: Path, *, numbers: dict[str, int]
) -> None:
    """`numbers` has each group's axis. A group without that axis gets one code."""
    search = read_found(found)
    axis_of, names_of = {}, {}
    for group, facts in search["groups"].items():
        names_of[group] = [None]
        if (number := numbers.get(group, numbers.get("", len(facts["axes"])))) < len(facts["axes"]):
            axis_of[group] = number
            names_of[group] = [each["value_name"] for each in facts["axes"][number]["values"]]
    rows = []
    index = frames(responses, ["sample_id", "group", "split"])
    for part, read in zip(index, read_parts(values, "axis_values"), strict=True):
        both = part.with_columns(pl.DataFrame(read)["values"]).filter(split="train")
        for sample_id, own_group, _, each in both.rows():
            group = group_of(search, own_group)
            code = each[axis_of[group]] if group in axis_of else 0
            rows.append({"sample_id": sample_id, "group": group, "code": code})
    write_table(out, "assignments", rows, {"numbers": numbers})
    names.write_text(json.dumps(names_of))
