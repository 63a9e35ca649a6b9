"""Take the values of some axes as the first codes. A code numbers a combination of them."""

import logging
import math
from pathlib import Path

import numpy as np

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import Wanted, choose, key_of, other_axes
from unbraid.errors import UserError
from unbraid.settings.schema import MOST_COMBINATIONS
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, write_table

logger = logging.getLogger(__name__)


def run(found: Path, values: Path, responses: Path, out: Path, *, wanted: Wanted) -> None:
    """Write the codes. A group with no `wanted` axis gets one, and a dropped value none."""
    fitted, chosen, merges, sizes = Axes.load(found), {}, {}, {}
    others: dict[str, list[int]] = {}
    for name, group in fitted.groups.items():
        # A guide could learn nothing of an axis on which all of the group's responses agree.
        varying = [e for e in group.axes if sum(value.share > 0 for value in e.values) > 1]
        offered = varying if wanted["is_guided"] else group.axes
        axes, given = choose(offered, wanted, name), wanted["merges"].get(name, {})
        more = []
        if wanted["is_guided"]:
            more = other_axes(offered, axes, wanted, name, len(fitted.groups))
            others[name] = [axis.number for axis in more]
        merges[name] = {axis.number: given.get(str(key_of(axis)), {}) for axis in axes + more}
        chosen[name] = [axis.merged(merges[name][axis.number]) for axis in axes]
        sizes[name] = [len(axis.values) for axis in chosen[name]] or [1]
        if (count := math.prod(sizes[name])) > MOST_COMBINATIONS and not wanted["is_guided"]:
            raise UserError(
                f"The axes of the group {name!r} have {count} combinations, and a model may have "
                f"{MOST_COMBINATIONS}. Choose some with train.axes, or drop some."
            )
        if not axes:
            logger.warning("The group %r has no such axis, so it has nothing to steer.", name)
    index = Table(responses).frame(["sample_id", "group", "split"])
    training = index.hstack(Table(values).frame(["values"])).filter(split="train")
    rows = []
    for sample_id, own_group, _, read in training.iter_rows():
        name = fitted.name_of_group(own_group)
        own = [
            None if read[e.number] is None else e.new_values[read[e.number]] for e in chosen[name]
        ]
        if None not in own:
            code = np.ravel_multi_index(np.array(own or [0]), sizes[name])
            rows.append({"sample_id": sample_id, "group": name, "code": int(code)})
    numbers = {name: [axis.number for axis in own] for name, own in chosen.items()}
    facts: Row = {"numbers": numbers, "merges": merges} | ({"others": others} if others else {})
    facts |= {"sizes": sizes} if wanted["several"] else {}
    facts["is_marked"] = not any(
        e.reader.needs_model for own in chosen.values() for e in own if e.reader
    )
    write_table(out, "assignments", rows, facts)
