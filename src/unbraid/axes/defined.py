"""Axes that a user defines, by a regular expression, a function or a column, or teaches."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from unbraid.axes.axes import Axes, Group, id_of_table
from unbraid.axes.axis import DEFINED, MODEL, PARTITION, RESPONSE, SENTENCE, TEXT, Axis, Value
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.readers.labels import ColumnReader, Function, FunctionReader, LabelReader
from unbraid.axes.readers.linear import head_from
from unbraid.axes.readers.own import OwnReader
from unbraid.axes.readers.regex import RegexReader
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.search.candidate import Candidate, balanced_accuracy
from unbraid.axes.search.context import SearchContext
from unbraid.axes.search.description import described
from unbraid.axes.spans import values_in
from unbraid.axes.teaching.labels import Label, as_flag
from unbraid.axes.teaching.pool import pool_of
from unbraid.axes.teaching.session import Material, Session
from unbraid.errors import UserError
from unbraid.reading.response_frames import searched_frames, searched_responses
from unbraid.seeds import stable_seed
from unbraid.settings.axis_names import is_number
from unbraid.storage.frames import Table
from unbraid.user_functions import TAUGHT, file_of, is_a_function, load_function

logger = logging.getLogger(__name__)

# A regular expression, FILE.py:FUNCTION, column:NAME, taught:FILE, a function of two texts, or a
# reader.
Definition = str | Function | Reader
COLUMN = "column:"
MOST_VALUES = 20
MOST_COUNTED = 4000  # responses. Published shares are counted again, on the whole table.
# A column of yes and no teaches its axis if it has this many labels, but for under this share.
FEWEST_LABELS, MOST_LABELLED = 30, 0.5
MOST_NGRAMS, STAND_IN_NGRAMS = 3000, 200  # the commonest, and the most telling among those
FLAGS = {"0": "no", "1": "yes"}


def functions_in(definitions: Mapping[str, Definition]) -> dict[str, Function | Reader]:
    """Return the definitions that are code. A FILE.py:FUNCTION is loaded from its file."""
    return {
        name: load_function(each, "function") if isinstance(each, str) else each
        for name, each in definitions.items()
        if not isinstance(each, str) or is_a_function(each)
    }


def readers_for(definitions: Mapping[str, Definition]) -> dict[str, Reader]:
    readers = dict[str, Reader]()
    for name, text in {**definitions, **functions_in(definitions)}.items():
        if isinstance(text, Reader):
            readers[name] = OwnReader(name, text)
        elif callable(text) and not isinstance(text, type):
            readers[name] = FunctionReader(name=name, function=text)
        elif not isinstance(text, str):
            raise UserError(
                f"define.{name}: give a regular expression, a function, or an object of "
                f"unbraid.Reader; got {text!r:.80}."
            )
        elif text.startswith(TAUGHT):
            readers[name] = TaughtReader.load(file_of(text))
        elif text.startswith(COLUMN):
            readers[name] = ColumnReader(name=name, column=text.removeprefix(COLUMN))
        else:
            try:
                re.compile(text)
            except (re.error, RecursionError, OverflowError) as error:
                raise UserError(
                    f"define.{name}: {text!r} is not a regular expression ({error}). Put a "
                    "backslash before a sign that is meant as it stands."
                ) from error
            readers[name] = RegexReader(text, name)
    return readers


def counted_axes(
    definitions: Mapping[str, Definition],
    responses: Table,
    use_groups: bool,
    earlier: Axes | None = None,
) -> dict[str, list[Axis]]:
    """Return each group's defined axes, with shares among the responses that have a value.

    The values of an axis that is among the `earlier` ones keep their numbers.
    """
    axes: dict[str, list[Axis]] = defaultdict(list)
    groups = earlier.groups.values() if earlier else ()
    before = {e.name: e.reader for group in groups for e in group.axes if e.source == DEFINED}
    for name in before.keys() - definitions.keys():
        logger.warning("The axis %r is removed, since its definition was not given again.", name)
    for name, reader in readers_for(definitions).items():
        if isinstance(reader, ColumnReader):
            reader = _taught_by(reader.column, responses) or reader
        if isinstance(reader, TaughtReader):
            for group, axis in _taught_axes(name, reader, responses, use_groups).items():
                axes[group].append(axis)
            continue
        counts = _count_labels(reader, responses, use_groups)
        if isinstance(reader, OwnReader) and reader.reader:
            names = list(reader.reader.value_names)
            labels = list(map(str, range(len(names))))
        else:
            labels = _labels_among(name, {label for own in counts.values() for label in own})
            labels = _in_earlier_order(labels, reader, before.get(name))
            # A value's name must not look like its number.
            names = [f"{name} {e}" if is_number(e) else e for e in labels]
            names = list(FLAGS.values()) if labels == list(FLAGS) else names
        if isinstance(reader, LabelReader):
            reader = replace(reader, labels=labels)
        is_a_flag = labels == list(FLAGS) and names == list(FLAGS.values())
        for group, own in counts.items():
            labelled = max(1, own.total() - own[None])
            values = [
                Value(n, own[e] / labelled, is_absence=is_a_flag and e == "0")
                for n, e in zip(names, labels, strict=True)
            ]
            axes[group].append(Axis(name, values, DEFINED, reader=reader))
    return axes


def labels_in_column(column: str, responses: Table) -> list[Label]:
    """Return the labels of the responses that have one.

    Raises:
        ValueError: A cell is neither yes, nor no, nor empty.
    """
    labels = []
    for rows in (
        searched_frames(responses, True, ["columns"]) if responses.content == "responses" else ()
    ):
        cells = ColumnReader(name=column, column=column).cells(rows)
        for cell, text in zip(cells, rows["response"], strict=True):
            if (is_yes := as_flag(cell)) is not None:
                labels.append(Label(text=text, prompt_id=None, is_yes=is_yes, origin="given"))
    return labels


def _taught_by(column: str, responses: Table) -> TaughtReader | None:
    """Learn from a column that says yes or no of a few responses. For any other, return None."""
    try:
        labels = labels_in_column(column, responses)
    except ValueError:
        return None
    is_partial = FEWEST_LABELS <= len(labels) < MOST_LABELLED * len(responses)
    if not is_partial or len({e["is_yes"] for e in labels}) < 2:
        return None
    pool = pool_of(responses, is_by_sentence=False, is_encoded=False, seed=0)
    return Session(pool, Material(labels)).run(None, 0)


def _taught_axes(
    name: str, reader: TaughtReader, responses: Table, use_groups: bool
) -> dict[str, Axis]:
    """Return the taught axis for each group, with its share in a sample. Reading may be slow."""
    if reader.accuracy and reader.accuracy["share"] and reader.table_id != id_of_table(responses):
        reader = replace(reader, accuracy=reader.accuracy | {"share": None})
    axes = {}
    for group, rows in searched_responses(responses, MOST_COUNTED, use_groups, False).items():
        share = float(reader.read(Batch.plain(rows)).argmax(1).sum() / max(1, len(rows)))
        values = [Value("no", 1 - share, is_absence=True), Value("yes", share)]
        unit = SENTENCE if reader.is_by_sentence else RESPONSE
        axes[group] = Axis(name, values, DEFINED, reader=reader, unit=unit)
    return axes


def with_taught_axis(
    axes: Axes, responses: Table, config: Mapping[str, Any], name: str, reader: TaughtReader
) -> Axes:
    """Return the axes with this one added, or in place of the defined axis that has its name."""
    use_groups, groups = config["use_groups"], dict(axes.groups)
    searched = searched_responses(
        responses, config["discover"]["most_responses"], use_groups, False
    )
    for key, axis in _taught_axes(name, reader, responses, use_groups).items():
        group = groups[key]
        if len(searched[key]) > 1:
            vocabulary = group.vocabulary if group.vocabulary.names else None
            context = SearchContext(
                searched[key], stable_seed(config["seed"], key), None, vocabulary
            )
            axis = _measured(axis, context, [])
        same = [each.number for each in group.axes if (each.source, each.name) == (DEFINED, name)]
        number = same[0] if same else max((each.number + 1 for each in group.axes), default=0)
        own = [*(e for e in group.axes if e.number != number), replace(axis, number=number)]
        groups[key] = replace(group, axes=sorted(own, key=lambda each: each.number))
    return replace(axes, groups=groups)


def with_defined_axes(
    group: Group, defined: Sequence[Axis], context: SearchContext | None
) -> Group:
    """Return the group with `defined` in place of the axes that the user defined before.

    Found axes and earlier definitions keep their numbers. New definitions, and then the flat
    partition, take the next free ones. With a `context`, defined axes get figures.
    """
    if context:
        searched = (axis for axis in group.axes if axis.source in (TEXT, MODEL))
        found = [Candidate(context, axis.reader, axis.source) for axis in searched if axis.reader]
        defined = [_measured(axis, context, found) for axis in defined]
        vocabulary = context.batch.vocabulary
        group = replace(group, vocabulary=vocabulary, pools_prompts=context.pools_prompts)
    found_axes = [axis for axis in group.axes if axis.is_found]
    numbers = {axis.name: axis.number for axis in group.axes if axis.source == DEFINED}
    numbers = {axis.name: numbers[axis.name] for axis in defined if axis.name in numbers}
    free = count(max([*numbers.values(), *(axis.number for axis in found_axes)], default=-1) + 1)
    others = [
        replace(axis, number=numbers[axis.name] if axis.name in numbers else next(free))
        for axis in (*defined, *(axis for axis in group.axes if axis.source == PARTITION))
    ]
    return replace(group, axes=sorted([*found_axes, *others], key=lambda axis: axis.number))


def _measured(axis: Axis, context: SearchContext, found: Sequence[Candidate]) -> Axis:
    """Return a defined axis with the figures that a found axis has."""
    assert axis.reader
    has_a_value = np.asarray(axis.reader.read(context.batch).any(1))
    if isinstance(axis.reader, ColumnReader):
        axis = _with_a_stand_in(axis, axis.reader, context)
    assert axis.reader
    if not has_a_value.all():
        rows = context.rows.filter(has_a_value)
        rows = rows if context.pools_prompts else rows.filter(pl.len().over("prompt_id") > 1)
        if len(rows) < 2:
            return axis
        context, found = SearchContext(rows, context.seed), []
    facts = described(Candidate(context, axis.reader, DEFINED), found)
    values = [
        replace(own, name=given.name, share=given.share, is_absence=given.is_absence)
        for own, given in zip(facts.values, axis.values, strict=True)
    ]
    facts = replace(facts, name=axis.name, values=values, explained_by=None, unit=axis.unit)
    return replace(facts, stand_in_accuracy=axis.stand_in_accuracy)


def _count_labels(
    reader: Reader, responses: Table, use_groups: bool
) -> dict[str, Counter[str | None]]:
    is_column = isinstance(reader, ColumnReader)
    if is_column and responses.content != "responses":
        raise UserError("define: new samples have no columns. Use a regex or a function.")
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for rows in searched_frames(responses, use_groups, ["columns"] * is_column):
        labels: Sequence[str | None]
        if isinstance(reader, LabelReader):
            labels = reader.labels_of(rows)
            reader.known.update(zip(rows["sample_id"], labels, strict=True))
        else:
            labels = [str(n) if n >= 0 else None for n in values_in(reader.read(Batch.plain(rows)))]
        for group, label in zip(rows["group"], labels, strict=True):
            counts[group][label] += 1
    return counts


def _labels_among(name: str, seen: set[str | None]) -> list[str]:
    """Return an axis's labels in order. A flag has both values, even if one never occurred."""
    labels = sorted(filter(None, seen), key=lambda e: (int(e) if is_number(e) else np.inf, e))
    if not labels:
        raise UserError(f"define.{name}: no response has a value. Check the column or function.")
    if any(each.startswith(("{'", '{"', "[{")) for each in labels):
        # Each would name a value on the page, with all its fields.
        raise UserError(f"define.{name}: its values are objects. Name one field, as in column:a.b.")
    if len(labels) > MOST_VALUES:
        raise UserError(
            f"define.{name}: it has {len(labels):,} different values, and an axis may have "
            f"{MOST_VALUES}. Give kinds, such as high and low, in place of measurements."
        )
    return list(FLAGS) if set(labels) <= FLAGS.keys() else labels


def _in_earlier_order(labels: list[str], reader: Reader, earlier: Reader | None) -> list[str]:
    """Keep the numbers of a defined axis's values when its table gains or loses a label.

    The user's names for values go by those numbers.
    """
    if not isinstance(earlier, LabelReader):
        return labels
    columns = [each.column for each in (reader, earlier) if isinstance(each, ColumnReader)]
    if set(earlier.labels) <= set(labels) or (len(columns) == 2 and columns[0] == columns[1]):
        return list(dict.fromkeys([*earlier.labels, *labels]))
    return labels


def _with_a_stand_in(axis: Axis, reader: ColumnReader, context: SearchContext) -> Axis:
    """Fit the classifier of n-grams that reads newly generated responses, which have no column."""
    read, words = reader.read(context.batch), context.features
    keys, times = np.unique(np.concatenate([e for e, _ in words.ngrams()]), return_counts=True)
    keys = np.sort(keys[np.argsort(-times, kind="stable")[:MOST_NGRAMS]])
    known = np.asarray(read.any(1))
    if len(set(values := read.argmax(1)[known])) < 2 or not len(keys):
        return axis
    ngrams = words.presence(keys)[known]
    telling = SelectKBest(chi2, k=min(STAND_IN_NGRAMS, len(keys)))
    classifier = make_pipeline(telling, linear := LogisticRegression(max_iter=300))
    accuracy = balanced_accuracy(classifier, ngrams, values, context.half[known])
    classifier.fit(ngrams, values)
    head = head_from(linear.coef_, linear.intercept_, linear.classes_, len(axis.values))
    reader = replace(reader, keys=keys[telling.get_support()].tolist(), head=head)
    return replace(axis, reader=reader, stand_in_accuracy=accuracy)
