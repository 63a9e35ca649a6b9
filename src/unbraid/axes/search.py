"""One group's whole search."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unbraid.axes.axis import Axis, Searched
from unbraid.axes.choice import independent, ranked
from unbraid.axes.text_search import text_axes
from unbraid.settings.schema import Assign

if TYPE_CHECKING:
    from unbraid.model.features.stored import StoredFeatures


def find_axes(
    searched: Searched, features: StoredFeatures | None, assign: Assign | None
) -> tuple[list[Axis], list[Axis]]:
    """Those to report, and the candidates that were rejected."""
    candidates = text_axes(searched)
    axes = independent([axis for axis in candidates if not axis.missed])
    if features and assign:
        from unbraid.model.features.axis_search import model_axes  # text alone needs no torch

        axes = independent([*model_axes(searched, axes, features, assign), *axes])
    rejected = [axis for axis in candidates if axis.missed]
    return ranked(axes, searched.settings["most_axes"]), rejected
