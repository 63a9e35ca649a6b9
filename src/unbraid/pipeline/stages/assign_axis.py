"""The values of some axes as the first codes. A code numbers a combination of them."""

import logging
import math
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.axes.naming import group_of, read_found
from unbraid.errors import UserError
from unbraid.reading.response_frames import frames
from unbraid.settings.schema import MOST_AXES, MOST_COMBINATIONS
from unbraid.storage.tables import Row, read_parts, write_table

logger = logging.getLogger(__name__)


def run(found: Path, values: Path, responses: Path, out: Path, *, wanted: Row) -> None:
    """`wanted` is from `Plan.wanted_axes`. A group with none of them gets one code."""
    search = read_found(found)
    numbers, sizes = {}, {}
    for group, own in search["groups"].items():
        numbers[group] = _chosen(own["axes"], wanted, group)
        sizes[group] = [len(own["axes"][n]["values"]) for n in numbers[group]] or [1]
        if (count := math.prod(sizes[group])) > MOST_COMBINATIONS:
            raise UserError(
                f"The axes of the group {group!r} have {count} combinations, and a model may have "
                f"{MOST_COMBINATIONS}. Choose some with train.axes, or drop some."
            )
        if not numbers[group]:
            logger.warning("The group %r has no such axis, so it gets one code.", group)
    rows = []
    index = frames(responses, ["sample_id", "group", "split"])
    for part, read in zip(index, read_parts(values, "axis_values"), strict=True):
        both = part.with_columns(pl.DataFrame(read)["values"]).filter(split="train")
        for sample_id, own_group, _, each in both.rows():
            group = group_of(search, own_group)
            code = np.ravel_multi_index([each[n] for n in numbers[group]] or [0], sizes[group])
            rows.append({"sample_id": sample_id, "group": group, "code": int(code)})
    facts: Row = {"numbers": numbers} | ({"sizes": sizes} if wanted["several"] else {})
    sources = {search["groups"][g]["axes"][n]["source"] for g, own in numbers.items() for n in own}
    facts["is_marked"] = "model" not in sources
    write_table(out, "assignments", rows, facts)


def _chosen(axes: list[Row], wanted: Row, group: str) -> list[int]:
    if wanted["numbers"] or wanted["named"]:
        given = [*wanted["numbers"], *wanted["named"].get(group, [])]
        chosen = sorted({number for number in given if number < len(axes)})
    else:
        kept = [n for n in range(len(axes)) if n not in wanted["dropped"].get(group, [])]
        chosen = [number for number in kept if not axes[number]["explained_by"]] or kept[:1]
    return chosen[: MOST_AXES if wanted["several"] else 1]
