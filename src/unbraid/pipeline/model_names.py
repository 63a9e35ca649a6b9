"""The names that a trained model gets for its codes and axes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import names_of_axes
from unbraid.axes.flat import names_of_codes
from unbraid.axes.strategies import NamedAxis


@dataclass(frozen=True)
class ModelNames:
    flat: dict[str, list[str | None]]  # by group, the names of flat codes
    axes: dict[str, list[NamedAxis]]  # empty for flat codes

    @property
    def codes(self) -> dict[str, list[str | None]]:
        """For each group, the names of the flat codes, or of all combinations of axes' values."""
        return self.flat or {
            group: [" + ".join(map(str, e)) or None for e in product(*(a["values"] for a in own))]
            for group, own in self.axes.items()
        }


def model_names(
    found: Path | None, source: Path | None, names: Mapping[str, Any], memo: str
) -> ModelNames:
    """Name a model's codes or axes by `names`, which is the config's `axes`.

    `source` is the table of first codes. They were made from the axes in `found` or, without that,
    are flat. Without a `source` there are no names.
    """
    if source and found:
        return ModelNames({}, names_of_axes(Axes.load(found), source, names))
    return ModelNames(names_of_codes(source, names, Path(memo)) if source else {}, {})
