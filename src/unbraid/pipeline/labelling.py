"""A run's source of labels: the user's labeller, or else the benchmark's traces."""

from collections.abc import Sequence
from functools import partial
from typing import TypedDict

from unbraid.analysis.labellers import Choices, Labeller, own_choices, own_labeller
from unbraid.research.benchmark import traces


class Labelling(TypedDict):
    labeller: str | None  # FILE.py:FUNCTION
    separators: Sequence[str]
    buried: bool


def labeller_for(labelling: Labelling) -> Labeller:
    if labelling["labeller"]:
        return own_labeller(labelling["labeller"])
    return partial(traces.label, separators=labelling["separators"], buried=labelling["buried"])


def choices_for(labelling: Labelling) -> Choices:
    if labelling["labeller"]:
        return own_choices(labelling["labeller"])
    style = labelling["separators"], labelling["buried"]
    return lambda pairs: [traces.choices_in(*pair, *style) for pair in pairs]
