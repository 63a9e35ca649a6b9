"""The names of an axis's values, and of the axis."""

from collections.abc import Sequence

from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.features import LINE_BREAK, NUMBER, RARE, START, words_in
from unbraid.axes.readers.part import StepReader
from unbraid.axes.search.candidate import Candidate
from unbraid.axes.search.parts.part_search import Part
from unbraid.axes.search.typical import LONGEST_NAME, quoted, shortened, typical

LONGEST_FORMULA = 6  # words, in the name of a formulaic response's value
FEWEST_IN_A_SENTENCE = 5  # words; a fixed phrase of so many is a name as it stands
LINES_COMPARED = 60
SHOWN = {START: "", RARE: "…", NUMBER: "N", LINE_BREAK: "↵"}


def axis_name(axis: Candidate, names: Sequence[str]) -> str:
    """`names` are those of its values."""
    if isinstance(axis, Part):
        return f"steps like {axis.name}" if isinstance(axis.reader, StepReader) else axis.name
    marked = [name for name, marker in zip(names, axis.markers, strict=True) if marker.telling]
    if not marked:
        return f"{axis.count} ways that no words mark"
    if axis.count == 2 and len(marked) == 1:
        return f"{marked[0]} or not"
    if axis.context.is_formulaic:
        return " / ".join(names)
    return " / ".join(_closed(shortened(e, max(16, LONGEST_NAME // len(names)))) for e in names)


def value_names(axis: Candidate) -> list[str]:
    if isinstance(axis, Part):
        if isinstance(axis.reader, StepReader):
            return [f"seldom {axis.name}", f"often {axis.name}"]
        return [f"{'no' if axis.name.startswith('“') else 'not:'} {axis.name}", axis.name]
    names = [_name(axis, value) for value in range(axis.count)]
    if names.count(None) == 1:
        rest = f"no {next(filter(None, names))}" if len(names) == 2 else "none of these"
        return [name or rest for name in names]
    if len(set(names)) < len(names):
        return [f"way {value}" + (f": {name}" if name else "") for value, name in enumerate(names)]
    return list(map(str, names))


def marker_names(axis: Candidate, value: int) -> list[str]:
    if isinstance(axis, Part):
        return axis.telling if value else []
    return [_written(axis, words_in(key)) for key in axis.markers[value].telling]


def _closed(name: str) -> str:
    return name + "”" * (name.count("“") > name.count("”"))


def _name(axis: Candidate, value: int) -> str | None:
    """A typical line that has the value's marker, unless the marker says it better."""
    marker = axis.markers[value]
    if not marker.phrases:
        return None
    phrase, context = _trimmed(marker.phrases[0]), axis.context
    if not context.is_formulaic:
        if len(phrase) >= FEWEST_IN_A_SENTENCE or len(marker.phrases) > 1:
            return quoted(_written(axis, phrase))
        is_a_strategy = axis.is_found and not axis.missed and not axis.explained_by
        if is_a_strategy and (lines := _lines_with(axis, value, phrase)):
            return quoted(typical(lines))
    name = f"“{_written(axis, phrase[:LONGEST_FORMULA])}{' …' * (len(phrase) > LONGEST_FORMULA)}”"
    others = (_trimmed(words_in(key)) for key in marker.telling[1:])
    second = next((each for each in others if set(each).isdisjoint(phrase)), None)
    return f"{name}, “{_written(axis, second)}”" if second and len(phrase) < 3 else name


def _lines_with(axis: Candidate, value: int, phrase: Sequence[int]) -> list[str]:
    """Some sentences or lines that have the phrase, if it is words, in responses with the value."""
    batch, words = axis.context.batch, axis.context.features
    places = words.places_of(phrase)
    rows = words.rows[places]
    places = places[
        (axis.values[rows] == value) & (words.positions[places] <= words.word_counts[rows])
    ]
    places = places[:: max(1, len(places) // LINES_COMPARED)]
    sentences = batch.text.sentences
    wanted = in_one_order(words.rows[places], words.first_characters[places])
    found = in_one_order(sentences.row, sentences.start).searchsorted(wanted, side="right") - 1
    segments = zip(*(each[found].tolist() for each in sentences), strict=True)
    return [batch.rows["response"][row][start:end] for row, start, end in segments]


def _trimmed(phrase: list[int]) -> list[int]:
    kept = [place for place, word in enumerate(phrase) if word not in (START, LINE_BREAK, RARE)]
    return phrase[kept[0] : kept[-1] + 1] if kept else phrase


def _written(axis: Candidate, phrase: Sequence[int]) -> str:
    """The phrase as text, with the spaces and capitals of its first occurrence."""
    words = axis.context.features
    first = int(words.places_of(phrase)[0])
    row = int(words.rows[first])
    response, text, end_before = axis.context.rows["response"][row], "", None
    for place, word in enumerate(phrase, first):
        start, end = words.first_characters[place], words.end_characters[place]
        is_a_word = words.positions[place] <= words.word_counts[row]
        said = response[start:end] if is_a_word else words.vocabulary[word].partition(":")[2]
        text += " " * int(start != end_before) + SHOWN.get(word, said)
        end_before = end
    return text.strip()
