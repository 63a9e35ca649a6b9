"""One look for every figure: legible in print, and without colour vision."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

# Okabe and Ito's palette, less its yellow. Markers and dashes repeat what colour says.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
MARKERS = "os^Dv<>PX"
DASHES = ["-", "--", "-.", ":"]
GREY = "#707070"

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        # A group's name is the user's text, dollar signs included.
        "text.parse_math": False,
    }
)


@dataclass(frozen=True)
class Captioned:
    figure: Figure
    caption: str


def panels(
    rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> tuple[Figure, NDArray[Any]]:
    """Return a figure, and its axes as [rows, columns]. `size` is one panel's, in inches."""
    figure = Figure((1.0 + size[0] * columns, 0.6 + size[1] * rows), layout="constrained")
    return figure, np.asarray(figure.subplots(rows, columns, squeeze=False, **sharing))


def save(figure: Figure, png: Path, pdf: Path) -> None:
    figure.savefig(png, dpi=160)
    figure.savefig(pdf, metadata={"CreationDate": None})


def looks(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return a colour, marker and dash for each name. The base model is always grey."""
    others = [name for name in names if name != "base"]
    return {"base": {"color": GREY, "marker": "x", "linestyle": "-"}} | {
        name: {"color": colour, "marker": marker, "linestyle": dash}
        for name, colour, marker, dash in zip(others, cycle(COLOURS), cycle(MARKERS), cycle(DASHES))
    }


def legend_below(figure: Figure, columns: int = 7) -> None:
    """Add a legend with one entry for each distinct label in the figure."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
