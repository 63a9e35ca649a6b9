"""Write the page on the axes, the same in a few lines for the terminal, and the config."""

from pathlib import Path

from unbraid.analysis.payoff import PayoffTables
from unbraid.axes.earlier.names import load_with_rules
from unbraid.axes.written_names.stored import load_names, with_all_names
from unbraid.report.axes_page import axes_page
from unbraid.settings.schema import Config
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.frames import Table


def run(
    found: Path,
    written: Path | None,
    assignments: Path,
    spans: Path,
    metrics: Path | None,
    payoff: Path | None,
    by_prompt: Path | None,
    out: Path,
    text: Path,
    config_copy: Path,
    *,
    config: Config,
) -> None:
    fitted = load_with_rules(found)
    axes = with_all_names(fitted, config["axes"], load_names(written, fitted))
    paid = PayoffTables(Table(payoff), Table(by_prompt)) if payoff and by_prompt else None
    page = axes_page(
        axes, config, Table(metrics) if metrics else None, paid, Table(assignments), Table(spans)
    )
    for file, contents in {
        out: page.html,
        text: page.summary,
        config_copy: as_yaml(config),
    }.items():
        file.write_text(contents, encoding="utf-8")
