"""What was found, in words: the page's headline, and a line on each axis for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from unbraid.axes.axis import DEFINED
from unbraid.axes.readers.regex import RegexReader
from unbraid.axes.rules.naming import as_text
from unbraid.report.accuracy import in_full
from unbraid.report.outline import Entry, Outline, percent

# What the search looked at in the releases that did not record this.
WORDS_ALONE = ["words and phrases"]
NOTE = "Note: "  # opens a line that is printed even where a comparison replaces the list of axes
# Why an axis does not count as a strategy, by its `explained_by`.
IN_PLAIN_WORDS = {
    "wording": "a turn of phrase",
    "layout": "a matter of layout",
    "length": "a matter of length",
    "topic": "a matter of topic",
    "opening": "only how it opens",
    "environment": "said by a tool or user",
}
POOLED = (
    "Most prompts have only one response, so responses to similar prompts were compared. "
    "Topic and strategy are harder to tell apart that way."
)


def headline(outlines: Sequence[Outline], names_causes: bool = True) -> str:
    """Count the axes. With `names_causes`, say what explains those that are no strategies."""
    every = [entry.axis for outline in outlines for entry in outline.entries]
    found = [axis for axis in every if axis.is_found]
    aside = [axis.explained_by for axis in found if axis.explained_by]
    strategies = len(found) - len(aside)
    where = f" in {len(outlines)} groups" if len(outlines) > 1 else ""
    explained = "that may be no strategy"
    if aside and names_causes:
        explained = f"that the {listed(aside, 'or')} explains"
    if strategies:
        said = f"Found{where}: {_axes(strategies)}"
        said += f", and {len(aside)} more {explained}" if aside else ""
    elif aside:
        said = f"Found{where}: only {_axes(len(aside))} {explained}"
    elif any(outline.group.was_searched for outline in outlines):
        said = "Nothing was found"
    else:
        said = "Nothing was found, since there were too few prompts to search"
    defined = len({axis.name for axis in every if axis.source == DEFINED})
    return f"{said}. You defined {_axes(defined)}." if defined else f"{said}."


def summary_lines(outlines: Sequence[Outline]) -> Iterator[str]:
    yield headline(outlines)
    yield from (f"{NOTE}{each}" for each in unmet_definitions(outlines))
    for outline in outlines:
        if len(outlines) > 1:
            yield f"Group {outline.name!r}"
        yield from (line for entry in outline.entries for line in lines_on(entry))
        if outline.group.was_searched and not outline.has_found_a_strategy:
            yield f"The search looked at {looked_for(outline)}."
        if outline.group.pools_prompts:
            yield POOLED


def unmet_definitions(outlines: Sequence[Outline]) -> Iterator[str]:
    """Yield a note on each axis that the user defined, and that no response in any group has."""
    defined = [entry for each in outlines for entry in each.entries if entry.axis.source == DEFINED]
    for name in dict.fromkeys(entry.axis.name for entry in defined):
        own = [entry for entry in defined if entry.axis.name == name]
        # After merging or dropping values, a share of zero may be the user's doing.
        shares = [value.share for entry in own for value in entry.present]
        if any(shares) or any(entry.axis.renumbering for entry in own):
            continue
        if isinstance(reader := own[0].axis.reader, RegexReader):
            yield (
                f"{name} matches no response. “{reader.pattern}” is taken as a regular expression, "
                "so capitals matter, and a sign such as ( or + needs a backslash before it. Only "
                "the model's own text is searched. For a column, write column:NAME. For a "
                "behaviour that you can only describe, use `unbraid teach`."
            )
        else:
            yield f"No response has {name}: each one that has a label is labelled no."


def looked_for(outline: Outline) -> str:
    return listed(outline.group.looked_for or WORDS_ALONE, "and")


def listed(words: Iterable[str], conjunction: str) -> str:
    """Join distinct words as in "a, b or c"."""
    *others, last = dict.fromkeys(words)
    # Items that have a comma or an "and" of their own would run together.
    is_plain = not any("," in each or " and " in each for each in (*others, last))
    comma, before_last = (", ", " ") if is_plain else ("; ", "; ")
    return f"{comma.join(others)}{before_last}{conjunction} {last}" if others else last


def lines_on(entry: Entry) -> Iterator[str]:
    """Yield a line with the axis and its shares, then its typical lines and any accuracy."""
    axis, indent = entry.axis, "  " * (entry.depth + 1)
    if entry.is_yes_or_no:
        shares = f"{percent(entry.present[0].share)}{entry.out_of} have it"
        shares += f" {entry.present[0].label}" * (bool(entry.cut) and entry.cut not in axis.name)
    else:
        shares = " / ".join(f"{value.label} {percent(value.share)}" for value in entry.present)
        shares += entry.out_of
    if axis.responses == 0:
        shares = "no response has a value"
    elif axis.without_value:
        shares += f" ({axis.without_value:,} more without a value)"
    title = entry.scored_title
    if not entry.is_yes_or_no and title == " / ".join(value.label for value in entry.present):
        title = ""  # the title would only repeat the values' names
    rate = f", {entry.per_response:.1f} times per response" if entry.per_response else ""
    tag = entry.tag
    said = f"{title}: " * bool(title) + shares + rate + f" ({tag})" * bool(tag)
    yield f"{indent}{axis.number}. {said}".replace("\n", " ")
    yield from (f"{indent}     {as_text(each.typical)}" for each in entry.present if each.typical)
    yield from (f"{indent}     {each}" for each in in_full(axis))


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"
