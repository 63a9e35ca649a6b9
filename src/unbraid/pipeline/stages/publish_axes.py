"""Write the tables and the page on the axes, with the user's names for them."""

from dataclasses import replace
from pathlib import Path

from unbraid.analysis.payoff import PayoffTables
from unbraid.axes.axes import PUBLISHED
from unbraid.axes.earlier.names import load_with_rules
from unbraid.axes.naming import check_names
from unbraid.axes.written_names.stored import load_names
from unbraid.library.layout import ASSIGNMENTS, SPANS
from unbraid.library.results import Results
from unbraid.settings.schema import Config
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.frames import Table


def run(
    found: Path,
    written: Path | None,
    values: Path,
    responses: Path,
    prompts: Path,
    metrics: Path | None,
    payoff: Path | None,
    by_prompt: Path | None,
    verdicts: Path | None,
    out: Path,
    assignments: Path,
    spans: Path,
    unusual: Path,
    page: Path,
    summary: Path,
    config_copy: Path,
    *,
    config: Config,
    memo: str,
) -> None:
    check_names(fitted := load_with_rules(found), config["axes"], Path(memo))
    tables, scored = (
        (Table(responses), Table(prompts), Table(values)),
        Table(metrics) if metrics else None,
    )
    judged = Table(verdicts) if verdicts else None
    results = Results(fitted, *tables, judged, scored, load_names(written, fitted))
    (listed := results.listed(config)).save(unusual)
    results = replace(results, unusual=listed)
    places = {PUBLISHED: out, ASSIGNMENTS: assignments, SPANS: spans}
    paid = PayoffTables(Table(payoff), Table(by_prompt)) if payoff and by_prompt else None
    published = results.published(config, places.get, paid)
    page.write_text(published.page.html, encoding="utf-8")
    summary.write_text(published.page.summary, encoding="utf-8")
    config_copy.write_text(as_yaml(config), encoding="utf-8")
