"""The clusters before training, as a page and as text for the terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from unbraid.analysis.verdict import why_nothing
from unbraid.report.findings import Line, stability_lines
from unbraid.report.portraits import Portrait, portraits
from unbraid.storage.tables import Row

ON_THE_PAGE, ON_THE_TERMINAL, WIDTH = 6, 3, 110


@dataclass(frozen=True)
class Preview:
    group: str
    evidence: list[Line]
    portraits: list[Portrait]
    examples: dict[int, list[Row]]


def preview_of(
    group: str, clustered: pl.DataFrame, tried: Sequence[Row], words: Mapping[int, str]
) -> Preview:
    """Sample ids are hashes, so the first examples are random ones."""
    shares = dict(clustered["code"].value_counts(normalize=True).iter_rows())
    varied = clustered.sort("sample_id").unique(
        ["code", "prompt_id"], keep="first", maintain_order=True
    )
    examples = {code: varied.filter(code=code).head(ON_THE_PAGE).to_dicts() for code in shares}
    return Preview(
        group, stability_lines(tried), portraits(clustered, shares, dict(words)), examples
    )


def as_text(previews: Sequence[Preview], page: str) -> Iterator[str]:
    """Text is quoted, so that none of it can drive a terminal."""
    for each in previews:
        yield f"\nGroup {each.group!r}"
        yield from (f"  {line.what}: {line.value} ({line.control})" for line in each.evidence)
        if len(each.portraits) < 2:
            yield f"  Nothing was found. {why_nothing(bool(each.evidence))}"
            continue
        for cluster in each.portraits:
            name = f" {cluster.name!r}" if cluster.name else ""
            yield f"\n  Cluster {cluster.code}{name}: {cluster.share:.0%} of responses"
            yield f"    words: {' '.join(map(repr, cluster.words)) or 'none stand out'}"
            for row in each.examples[cluster.code][:ON_THE_TERMINAL]:
                yield f"    {row['response'][:WIDTH]!r}"
    yield f"\nMore examples are in {page}"
    if found := [each.group for each in previews if len(each.portraits) > 1]:
        yield "To name clusters, put words under `codes` in the config, and run again:"
        yield f"  codes: {{{json.dumps(found[0])}: {{0: a name, 1: another}}}}"
        yield "Clusters with the same name are merged, and one named `drop` gets no code."
