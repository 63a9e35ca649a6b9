"""The axes as a self-contained page, and as a few lines of text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unbraid import __version__
from unbraid.analysis.payoff import PayoffTables
from unbraid.axes.axes import Axes
from unbraid.axes.axis import DEFINED, Part
from unbraid.axes.fitting import FEWEST_PROMPTS
from unbraid.axes.search.candidate import EXPLAINED_ABOVE, LEAST_CONSEQUENCE
from unbraid.errors import for_a_terminal
from unbraid.report.payoff import findings, payoffs
from unbraid.report.templating import fill
from unbraid.settings.yaml_text import as_yaml
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

# Of a long response, this many characters are shown on each side of what is marked.
CONTEXT = 260


class Page(NamedTuple):
    html: str
    summary: str  # for a terminal


def axes_page(
    axes: Axes,
    config: Mapping[str, Any],
    metrics: Table | None,
    payoff: PayoffTables | None,
    assignments: Table,
    spans: Table,
) -> Page:
    """`axes` have their names. `metrics` are against a labeller, if there is one."""
    scores = metrics.frame().to_dicts() if metrics else []
    by_truth: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    for row in scores:
        by_truth[row["group"], row["truth"]][f"{row['method']} {row['metric']}"] = row
    paid = payoffs(payoff, axes.as_named()) if payoff else []
    html = fill(
        "axes.html",
        name=config["name"],
        headline=headline(axes),
        search=axes,
        least_stability=config["discover"]["least_stability"],
        fewest_prompts=FEWEST_PROMPTS,
        explained_above=EXPLAINED_ABOVE,
        least_consequence=LEAST_CONSEQUENCE,
        scores=by_truth,
        methods=list({row["method"]: None for row in scores if row["method"] != "axes"}),
        split=config["generate"]["split"],
        payoffs=paid,
        findings=findings(paid),
        can_steer=any(group.axes for group in axes.groups.values())
        and bool(config["base"]["model"] or not config["responses"]["file"]),
        shortened=_shortened,
        config_text=as_yaml(config),
        version=__version__,
    )
    lines = [*_as_text(axes), *findings(paid)]
    return Page(html, "".join(f"{for_a_terminal(line)}\n" for line in lines))


def headline(axes: Axes) -> str:
    every = [axis for group in axes.groups.values() for axis in group.axes]
    found = [axis for axis in every if axis.is_found]
    deep = sum(axis.is_deep for axis in found)
    where = f" in {len(axes.groups)} groups" if len(axes.groups) > 1 else ""
    explained = "the opening, the length or the wording"
    if not found:
        said = "Nothing was found: no choice between responses to one prompt recurs across prompts"
    elif not deep:
        said = (
            f"Found{where}: {_axes(len(found))} that {explained} explains, and none beneath those"
        )
    else:
        said = f"Found{where}: {_axes(deep)} beneath the opening"
        said += f", and {len(found) - deep} more that {explained} explains" * (len(found) > deep)
    defined = len({axis.name for axis in every if axis.source == DEFINED})
    return f"{said}. You defined {_axes(defined)}." if defined else f"{said}."


def _as_text(axes: Axes) -> Iterator[str]:
    yield headline(axes)
    for name, group in axes.groups.items():
        if len(axes.groups) > 1:
            yield f"Group {name!r}"
        for axis in group.axes:
            shares = " / ".join(
                f"{value.name} " * (not axis.is_found) + f"{value.share:.0%}"
                for value in axis.values
            )
            where = f", decided at word {axis.decided_at:.0f}" if axis.decided_at else ""
            tag = axis.explained_by if axis.is_found else axis.source
            line = f"  {axis.number}. {axis.name}: {shares}{where}" + f" ({tag})" * bool(tag)
            yield line.replace("\n", " ")


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _shortened(parts: Sequence[Part]) -> Iterator[tuple[str, bool | str | None]]:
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
