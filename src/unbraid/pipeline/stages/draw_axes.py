"""The page on the axes, the same in a few lines for the terminal, and the config."""

from pathlib import Path

from unbraid.axes.naming import as_named, named_axes, read_found
from unbraid.errors import for_a_terminal
from unbraid.report.axes_page import as_text, render
from unbraid.report.templating import config_text
from unbraid.settings.schema import Config
from unbraid.storage.tables import read_rows


def run(
    found: Path,
    metrics: Path | None,
    payoff: Path | None,
    by_prompt: Path | None,
    out: Path,
    text: Path,
    config_copy: Path,
    *,
    config: Config,
) -> None:
    search = read_found(found)
    groups = {
        group: facts | {"axes": named_axes(search, config["axes"], group)}
        for group, facts in search["groups"].items()
    }
    scores = read_rows(metrics, "axis_metrics") if metrics else []
    paid, said = [], []
    if payoff and by_prompt:
        from unbraid.report.payoff import findings, payoffs  # matplotlib is slow to import

        named = {group: list(map(as_named, facts["axes"])) for group, facts in groups.items()}
        paid = payoffs(payoff, by_prompt, named)
        said = findings(paid)
    page = render(search | {"groups": groups}, scores, paid, said, config)
    out.write_text(page, encoding="utf-8")
    lines = [*as_text(groups), *map(for_a_terminal, said)]
    text.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    config_copy.write_text(config_text(config), encoding="utf-8")
