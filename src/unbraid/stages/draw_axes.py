"""The page on the axes, the same in a few lines for the terminal, and the config."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from unbraid.discovery.axes.naming import named_axes, read_found
from unbraid.report.axes_page import as_text, render
from unbraid.report.templating import config_text
from unbraid.storage.tables import read_rows

if TYPE_CHECKING:
    from unbraid.config.schema import Config


def run(
    found: Path, metrics: Path | None, out: Path, text: Path, config_copy: Path, *, config: Config
) -> None:
    search = read_found(found)
    groups = {
        group: facts | {"axes": named_axes(search, config["axes"], group)}
        for group, facts in search["groups"].items()
    }
    scores = read_rows(metrics, "axis_metrics") if metrics else []
    out.write_text(render(search | {"groups": groups}, scores, config), encoding="utf-8")
    text.write_text("".join(f"{line}\n" for line in as_text(groups)), encoding="utf-8")
    config_copy.write_text(config_text(config), encoding="utf-8")
