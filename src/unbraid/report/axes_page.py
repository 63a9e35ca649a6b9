"""The axes as a self-contained page, and as a few lines of text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unbraid import __version__
from unbraid.errors import for_a_terminal
from unbraid.report.templating import config_text, fill
from unbraid.storage.tables import Row

# Of a long response, this many characters are shown on each side of what is marked.
CONTEXT = 260


def render(
    search: Row,
    scores: Sequence[Row],
    payoffs: Sequence[Any],
    findings: Sequence[str],
    config: Mapping[str, Any],
) -> str:
    by_truth: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in scores:
        by_truth[row["group"], row["truth"]][f"{row['method']} {row['metric']}"] = row
    return fill(
        "axes.html",
        name=config["name"],
        headline=headline(search["groups"]),
        search=search,
        settings=config["discover"],
        scores=by_truth,
        methods=list({row["method"]: None for row in scores if row["method"] != "axes"}),
        split=config["generate"]["split"],
        payoffs=payoffs,
        findings=findings,
        can_steer=any(e["axes"] for e in search["groups"].values())
        and bool(config["base"]["model"] or not config["responses"]["file"]),
        shortened=_shortened,
        config_text=config_text(config),
        version=__version__,
    )


def headline(groups: Mapping[str, Row]) -> str:
    axes = [axis for facts in groups.values() for axis in facts["axes"]]
    deep = sum(axis["explained_by"] is None for axis in axes)
    shallow = len(axes) - deep
    where = f" in {len(groups)} groups" if len(groups) > 1 else ""
    explained = "the opening, the length or the wording"
    if not axes:
        return "Nothing was found: no choice between responses to one prompt recurs across prompts."
    if not deep:
        return f"Found{where}: {_axes(shallow)} that {explained} explains, and none beneath those."
    more = f", and {shallow} more that {explained} explains" if shallow else ""
    return f"Found{where}: {_axes(deep)} beneath the opening{more}."


def as_text(groups: Mapping[str, Row]) -> Iterator[str]:
    yield headline(groups)
    for group, facts in groups.items():
        if len(groups) > 1:
            yield f"Group {group!r}"
        for axis in facts["axes"]:
            shares = " / ".join(f"{value['share']:.0%}" for value in axis["values"])
            where = f", decided at word {axis['decided_at']:.0f}" if axis["decided_at"] else ""
            shallow = f" ({axis['explained_by']})" if axis["explained_by"] else ""
            name = axis["axis_name"].replace("\n", " ")
            yield for_a_terminal(f"  {axis['axis']}. {name}: {shares}{where}{shallow}")


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _shortened(parts: Sequence[tuple[str, bool | str]]) -> Iterator[tuple[str, bool | str | None]]:
    """Each run of a response with its kind: True if it is marked, and None for a note of a cut."""
    for text, kind in parts:
        shown = CONTEXT if kind is False else CONTEXT // 3
        if kind is True or len(text) < 3 * shown:
            yield text, kind
        else:
            left_out = len(text) - 2 * shown
            yield from [
                (text[:shown], kind),
                (f"{left_out:,} characters", None),
                (text[-shown:], kind),
            ]
