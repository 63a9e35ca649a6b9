"""True names for the axes that releases up to 0.5 stored, whose readers are no rules.

Such an axis was named by one typical line, which may say something other than what is counted.
Its reader and values stay. A value takes the name of a rule that agrees with it, or else its old
name is shown as approximate.
"""

from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.axes.adding import groups_in
from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import SENTENCE, Axis
from unbraid.axes.features import Array, Vocabulary
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import meets
from unbraid.axes.search.rule_fitting import EXACT, fit_rules
from unbraid.axes.search.terms import find_terms
from unbraid.axes.spans import values_in
from unbraid.reading.response_frames import searched_frames
from unbraid.storage.frames import Table

MOST_RESPONSES = 5000  # of a group, on which agreement is measured


def load_with_rules(found: Path) -> Axes:
    """Load a folder's `axes/found.json`, and find the rules that agree with any earlier axes."""
    folder = found.parent.parent
    has_own_table = (folder / "responses.parquet").exists()
    responses = Table(folder / ("responses.parquet" if has_own_table else "samples.parquet"))
    return with_agreeing_rules(Axes.load(found), responses)


def with_agreeing_rules(axes: Axes, responses: Table) -> Axes:
    """Return the axes with, for each earlier axis, any rules that agree with it on `responses`."""
    if not any(_awaits_rules(e) for group in axes.groups.values() for e in group.axes):
        return axes
    every = 1 + len(responses) // (MOST_RESPONSES * len(axes.groups))
    some = pl.concat(rows.gather_every(every) for rows in searched_frames(responses, True))
    groups = dict(axes.groups)
    for (name,), rows in (
        some.with_columns(groups_in(axes, some)).partition_by("group", as_dict=True).items()
    ):
        groups[name] = _with_rules(groups[name], rows)
    return replace(axes, groups=groups)


def _awaits_rules(axis: Axis) -> bool:
    return axis.is_approximate and axis.agreeing_rules is None


def _with_rules(group: Group, rows: pl.DataFrame) -> Group:
    prompts = rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1
    batch = Batch(rows, Vocabulary.fit(rows, prompts))
    # Signs are admitted last, since "as" or an apostrophe may be all that an axis counts.
    tables = [find_terms(batch, prompts, is_formulaic) for is_formulaic in (False, True)]

    as_stored = Batch(rows, group.vocabulary)

    @cache
    def values_on(number: int) -> Array:
        axis = group.axes[number]
        if not axis.reader or axis.reader.needs_model:
            return np.full(len(rows), -1)
        return values_in(axis.read(as_stored))

    def name_for(has: Array) -> str | None:
        fitted = (e for terms in tables for e in fit_rules(has[:, None], terms.in_responses, terms))
        for rule, agreement in fitted:
            if agreement >= EXACT and np.corrcoef(has, meets(rule, batch))[0, 1] >= EXACT:
                return rule.name
        return None

    def checked(axis: Axis) -> Axis:
        read = values_on(axis.number)
        names = [
            None if each.is_absence or axis.unit == SENTENCE else name_for(read == number)
            for number, each in enumerate(axis.values)
        ]
        has = np.isin(read, [n for n, each in enumerate(axis.values) if not each.is_absence])
        parent = axis.parent
        if parent is not None:
            lacking = [n for n, each in enumerate(group.axes[parent].values) if each.is_absence]
            parent = None if np.isin(values_on(parent)[has], [-1, *lacking]).any() else parent
        return replace(axis, agreeing_rules=names, parent=parent)

    return replace(group, axes=[checked(e) if _awaits_rules(e) else e for e in group.axes])


def truly_named(named: Group, fitted: Group) -> Group:
    """Return the `named` axes with true names in place of old ones that the user has kept."""
    originals = {axis.number: axis for axis in fitted.axes}
    axes = [_renamed(e, originals[e.number]) if e.is_approximate else e for e in named.axes]
    times = Counter(axis.name for axis in axes)
    for place, axis in enumerate(axes):
        if axis.is_approximate and times[axis.name] > 1:
            axes[place] = replace(axis, name=f"{axis.name} (axis {axis.number})")
    return replace(named, axes=axes)


def _renamed(axis: Axis, original: Axis) -> Axis:
    rules = original.agreeing_rules or [None] * len(original.values)
    true = [rule or f"roughly {e.name}" for rule, e in zip(rules, original.values, strict=True)]
    present = [name for name, e in zip(true, original.values, strict=True) if not e.is_absence]
    absence = f"not: {present[0]}" if len(present) == 1 else "none of these"
    values = []
    for number, value in enumerate(axis.values):
        first, *merged = (n for n, new in enumerate(axis.new_values) if new == number)
        if value.name == original.values[first].name:
            name = f"roughly {value.name}" if merged else true[first]
            value = replace(value, name=absence if value.is_absence else name)
        values.append(value)
    name = " / ".join(present) if axis.name == original.name else axis.name
    return replace(axis, name=name, values=values)
