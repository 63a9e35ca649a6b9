"""The user's names for the codes of the flat partition, which is a warm start's one axis."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unbraid.errors import UserError
from unbraid.settings.axis_names import FLAT_AXIS, Naming, check_values, namings_in
from unbraid.storage.tables import read_table

# In a run's folder: a hash of the partition that the words were first given to.
NAMED_PARTITION = "assignments/named_clusters"


def flat_namings(names: Mapping[str, Any]) -> dict[str, Naming]:
    """Return each group's names for the flat partition's codes, from the config's `axes`."""
    namings = {group: axes.get(FLAT_AXIS) for group, axes in namings_in(names).items()}
    return {group: naming for group, naming in namings.items() if naming and naming.values}


def names_of_codes(
    partition: Path, names: Mapping[str, Any], memo: Path
) -> dict[str, list[str | None]]:
    """Return, for each group, the name of each code that is left after merging and dropping.

    Names are refused if they do not fit the table `partition`, or if the file `memo` shows that
    they were given to another partition.
    """
    table, namings = read_table(partition, "assignments"), flat_namings(names)
    if namings:
        now = hashlib.sha256(json.dumps(table.to_pydict()).encode()).hexdigest()
        if memo.exists() and memo.read_text() not in ("", now):
            raise UserError(
                "The codes have changed since they were named, so the names may mean others now. "
                "Run `unbraid discover` with `--set axes={}`, look at the axis `code`, and name "
                "them again."
            )
    codes = {}
    for row in table.group_by("group").aggregate([("code", "max")]).sort_by("group").to_pylist():
        naming, count = namings.get(row["group"], Naming()), row["code_max"] + 1
        check_values(naming, count, f"axes.{row['group']}.{FLAT_AXIS}")
        codes[row["group"]] = [naming.values.get(n) for n in range(count) if n not in naming.merges]
    if namings:
        memo.write_text(now)
    return codes
