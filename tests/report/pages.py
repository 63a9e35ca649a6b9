"""Pages made from axes and tables that are written out here, so that no search is needed."""

import pyarrow as pa

from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import TEXT, Axis, Value
from unbraid.axes.features import Vocabulary
from unbraid.report.axes_page import axes_page
from unbraid.seeds import stable_id
from unbraid.settings.validation import default_config
from unbraid.storage.frames import Table
from unbraid.storage.schemas import SCHEMAS


def yes_or_no(number, phrase, share=0.1, **fields):
    """An axis whose value 1 is that a response has the phrase."""
    name = f"“{phrase}”"
    values = [Value(f"no {name}", 1 - share, is_absence=True), Value(name, share, 9, [phrase])]
    return Axis(f"{name} or not", values, TEXT, number=number, **fields)


def group(axes, **fields):
    return Group(100, 800, fields.pop("was_searched", True), Vocabulary([], []), axes, **fields)


def tables(groups, rows):
    """The assignments and spans. Each row has a `response`, and perhaps columns of the user's."""
    assignments, spans = [], []
    for row in rows:
        row = {"prompt": "A prompt", "group": "default"} | row
        row["prompt_id"] = stable_id(row["prompt"])
        row["sample_id"] = stable_id(row["prompt"], row["response"])
        for axis in groups[row["group"]].axes:
            phrase = axis.values[1].markers[0]
            start = row["response"].find(phrase)
            assignments.append(row | {"axis": axis.number, "value": int(start >= 0)})
            while start >= 0:
                spans.append(assignments[-1] | {"start": start, "end": start + len(phrase)})
                start = row["response"].find(phrase, start + 1)
    ours = SCHEMAS["axis_assignments"]
    others = [name for name in (rows[0] if rows else ()) if name not in ours]
    columns = ours | {name: pa.array([row[name] for row in rows]).type for name in others}
    return (
        Table.write(None, "axis_assignments", [assignments], {}, columns),
        Table.write(None, "spans", [spans], {}),
    )


def page_of(groups, rows=(), names=None, show=()):
    """`groups` are given by name, or else are the axes of the only group."""
    groups = groups if isinstance(groups, dict) else {"default": group(groups)}
    config = default_config() | {"axes": names or {}, "report": {"columns": list(show)}}
    axes = Axes(groups, len(rows)).named(config["axes"])
    return axes_page(axes, config, None, None, *tables(groups, rows), None)
