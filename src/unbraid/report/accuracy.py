"""An axis's accuracy, in words: as it was taught, or as a reader has checked it."""

from collections.abc import Iterator

from unbraid.axes.axes import Axes
from unbraid.axes.axis import SENTENCE, Axis
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.strategies import NamedAxis
from unbraid.axes.teaching.accuracy import Interval

NO_FINDING = "It makes no finding until more labels show it to be accurate."


def in_brief(axis: Axis) -> str:
    """Return the words that follow the name of a taught or a corrected axis, and else ""."""
    if not isinstance(axis.reader, TaughtReader):
        return f" (with {axis.corrections:,} corrected)" * bool(axis.corrections)
    if not (accuracy := axis.reader.accuracy):
        return " (taught; accuracy not measured)"
    figures = {"precision": accuracy["precision"], "recall": accuracy["recall"]}
    said = ", ".join(
        f"{name} {e[0]:.0%}" if e else f"{name} unknown" for name, e in figures.items()
    )
    return f" (taught; {said})"


def named_with_accuracy(axes: Axes) -> dict[str, list[NamedAxis]]:
    """Return each group's axes for a table or a sentence, with any accuracy in their names."""
    return {
        name: [each.as_named() | {"name": each.name + in_brief(each)} for each in group.axes]
        for name, group in axes.groups.items()
    }


def on_taught_axes(axes: Axes) -> list[str]:
    """Return a sentence on each taught axis, for a page that does not list the axes."""
    every = (axis for group in axes.groups.values() for axis in group.axes)
    taught = (axis for axis in every if isinstance(axis.reader, TaughtReader))
    return list(dict.fromkeys(f"A classifier reads {e.name}{in_brief(e)}." for e in taught))


def in_full(axis: Axis) -> Iterator[str]:
    """Yield sentences on any checked responses, and on a taught axis's accuracy and true share."""
    if checked := len(axis.checks):
        wrong = axis.corrections
        said = f"Someone checked {checked:,} of its responses, and found {wrong:,} wrong."
        yield said + " The counts include those corrections." * bool(wrong)
    if not isinstance(reader := axis.reader, TaughtReader):
        return
    units = "sentences" if axis.unit == SENTENCE else "responses"
    # If the classifier is poor, the labels themselves may say more about the share than it does.
    given = [each["is_yes"] for each in reader.labels if each["origin"] == "given"]
    if given and not reader.samples:
        yield f"Of {len(given):,} labels that you gave, {sum(given):,} say yes."
    if not (accuracy := reader.accuracy):
        yield f"Its accuracy is not measured, for lack of labels. {NO_FINDING}"
        return
    figures = f"Precision {_figure(accuracy['precision'])}, recall {_figure(accuracy['recall'])}"
    if accuracy["is_held_out"]:
        yield f"{figures}, on {accuracy['labels']:,} {units} drawn at random and held out."
    else:
        yield (
            f"{figures}, by cross-validation on {accuracy['labels']:,} labels. Unless those are a "
            "random sample, the figures may not hold for the table."
        )
    if accuracy["share"]:
        share = _figure(accuracy["share"])
        yield f"Corrected for its errors: {share} of the whole table's {units}."
    if axis.is_poor:
        yield f"That is poor. {NO_FINDING}"


def _figure(interval: Interval | None) -> str:
    if not interval:
        return "unknown"
    value, low, high = (f"{100 * each:.{1 if 0 < each < 0.0095 else 0}f}" for each in interval)
    return f"{value}% ({low} to {high})"
