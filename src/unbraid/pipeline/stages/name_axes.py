"""The names of a model's axes and of their combinations. A new name does not mean training."""

import json
from itertools import product
from pathlib import Path

from unbraid.axes.naming import Names, as_named, named_axes, read_found
from unbraid.storage.tables import Row, read_settings


def run(found: Path, assignments: Path, out: Path, *, names: Names) -> None:
    search = read_found(found)
    facts: Row = {"names": {}, "axes": {}}
    for group, numbers in read_settings(assignments, "assignments")["numbers"].items():
        every = {each["axis"]: each for n in ({}, names) for each in named_axes(search, n, group)}
        facts["axes"][group] = axes = [as_named(every[number]) for number in numbers]
        combinations = product(*(each["values"] for each in axes))
        facts["names"][group] = [" + ".join(map(str, each)) or None for each in combinations]
    out.write_text(json.dumps(facts))
