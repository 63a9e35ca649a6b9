"""The copy of a run's axes that a model's folder holds, so that it can check responses anywhere."""

from dataclasses import replace
from pathlib import Path

from unbraid.axes.axes import Axes
from unbraid.axes.axis import Axis
from unbraid.axes.readers.taught import TaughtReader

READERS_FILE = "readers.json"


def save_readers(fitted: Axes, folder: Path) -> None:
    """Save the axes without the responses that they quote, since people share models' folders."""

    def without_quotes(axis: Axis) -> Axis:
        reader, values = axis.reader, [replace(each, typical=[]) for each in axis.values]
        if isinstance(reader, TaughtReader):
            reader = replace(reader, labels=(), samples=())
        return replace(axis, reader=reader, values=values, checks={})

    groups = {name: replace(group, rejected=[]) for name, group in fitted.groups.items()}
    bare = replace(fitted, groups=groups, fitted_with={}, remarks=[]).changed(without_quotes)
    bare.save(folder / READERS_FILE)
