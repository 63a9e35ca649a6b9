"""The names that a trained model gets for its codes and axes."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import names_of_axes
from unbraid.axes.flat import names_of_codes
from unbraid.axes.strategies import NamedAxis


class ModelNames(NamedTuple):
    codes: dict[str, list[str | None]]  # by group
    axes: dict[str, list[NamedAxis]]  # empty for flat codes


def model_names(
    found: Path | None, source: Path | None, names: Mapping[str, Any], memo: str
) -> ModelNames:
    """`source` has the first codes: made from the axes in `found` or, without that, flat ones.

    `names` is the config's `axes`. Codes that come from no `source` have none.
    """
    if not (source and found):
        return ModelNames(names_of_codes(source, names, Path(memo)) if source else {}, {})
    axes = names_of_axes(Axes.load(found), source, names)
    codes = {
        group: [" + ".join(map(str, e)) or None for e in product(*(a["values"] for a in own))]
        for group, own in axes.items()
    }
    return ModelNames(codes, axes)
