"""One session of teaching: ask for the most useful labels, learn, and then measure.

Three quarters of the budget go to the texts that the classifier is least sure of. Such labels teach
most, but say nothing fair about accuracy. So the last quarter is drawn at random, from texts that
are reserved for it.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from unbraid.axes.evidence.encoder import load_encoder
from unbraid.axes.evidence.tokens import Array
from unbraid.axes.readers.taught import TaughtReader
from unbraid.axes.teaching import accuracy
from unbraid.axes.teaching.classifier import (
    FEWEST_OF_A_KIND,
    Classifier,
    best_threshold,
    cross_validated,
    fit_classifier,
    term_priors,
)
from unbraid.axes.teaching.features import Extracted, Scaling, shared_terms
from unbraid.axes.teaching.labels import Label, Sample, text_key
from unbraid.axes.teaching.pool import MOST_STARTS
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
AT_ONCE = 10  # labels between two fits, or a tenth of the labels so far if that is more
FOR_MEASURING, FEWEST_DRAWN = 1 / 4, 8
MOST_LEARNT = 1500  # labels; the time to fit grows with their cube
# A classifier needs both answers. While the few labels are all "yes", as examples are, this many
# random texts stand in for "no".
PRESUMED = 200
# With examples and no judge, a text stands in for "yes" if it has this share of an example's terms,
# and for "no" if it has under half as many.
ALIKE = 1 / 3


class Question(NamedTuple):
    prompt: str
    text: str  # a whole response, with any other turns, or a sentence


# A judge yields an answer to each question, or None to skip one. It may stop early, for good.
Judge = Callable[[Sequence[Question]], Iterator[bool | None]]


@dataclass(frozen=True)
class Material:
    """What a session starts from."""

    labels: Sequence[Label] = ()
    samples: Sequence[Sample] = ()  # from earlier sessions
    # Texts that probably mean "yes". They guide the first questions, and are not learnt.
    hints: Sequence[str] = ()
    description: str | None = None
    is_by_sentence: bool = False
    encoder: str | None = None
    table_id: str = ""
    seed: int = 0


class Session:
    """Teaches one axis. The `pool` is from `pool_of`.

    Attributes:
        asked: The number of questions that the judge has been given.
        failure: The error or interruption that stopped the judge, if one did.
    """

    def __init__(self, pool: pl.DataFrame, material: Material) -> None:
        self._pool, self._material = pool, material
        self._labels, self._samples = list(material.labels), list(material.samples)
        self._rng = np.random.default_rng([material.seed, len(self._labels), len(self._samples)])
        self.asked, self._has_stopped = 0, False
        self.failure: BaseException | None = None
        if len(self._labels) > MOST_LEARNT:
            logger.warning(
                "Of %d labels, %d are learnt from.", len(self._labels), len(_at_most(self._labels))
            )
        self._encoder = load_encoder(material.encoder) if material.encoder else None

        # Labelled texts that the pool lacks get the rows after the pool's.
        self._keys = np.array(list(map(text_key, pool["text"])), str)
        self._row_of = {key: row for row, key in enumerate(self._keys.tolist())}
        drawn = [label for sample in self._samples for label in sample["labels"]]
        others = [e["text"] for e in [*_at_most(self._labels), *drawn]] + list(material.hints)
        extra = {key: text for text in others if (key := text_key(text)) not in self._row_of}
        self._row_of |= {key: row for row, key in enumerate(extra, len(pool))}
        texts = pl.concat([pool["text"], pl.Series(extra.values(), dtype=pl.String)])
        extracted = Extracted.of(texts, self._encoder)
        self._scaling, self._priors = Scaling.fit(extracted), term_priors(extracted.in_texts)
        self._features = self._scaling.features(extracted)
        # An example is often only one sentence. Hide its length, or "yes" would be learnt as short.
        examples = [e["text"] for e in self._labels if e["origin"] == "example"]
        rows = self._rows([*examples, *material.hints])
        self._features.texts.dense[rows[rows >= len(pool)], 1] = 0

        # An example is always learnt from, unless an earlier session has drawn it for measuring.
        drawn_keys = {text_key(each["text"]) for each in drawn}
        is_an_example = np.isin(self._keys, list(set(map(text_key, examples)) - drawn_keys))
        self._is_reserved = pool["is_reserved"].to_numpy() & ~is_an_example
        # Rows are reserved, and not texts, so that the samples are fair to a text with many copies.
        # Such a text can be learnt from its other copies.
        self._withheld = drawn_keys | set(self._keys[self._is_reserved].tolist())
        self._withheld -= set(self._keys[~self._is_reserved].tolist())

    def run(self, judge: Judge | None, budget: int) -> TaughtReader:
        """Ask the judge at most `budget` questions, and return the axis's reader."""
        to_draw = int(FOR_MEASURING * budget) if judge else 0
        to_draw *= to_draw >= FEWEST_DRAWN
        # The matrices are small: more threads gain nothing, and stall on a busy machine.
        with threadpool_limits(1):
            if judge:
                try:
                    self._ask_what_teaches(judge, budget - to_draw, is_measured=bool(to_draw))
                except KeyboardInterrupt as interruption:  # between two questions
                    self.failure, self._has_stopped = interruption, True
            reader, unseen = self._reader(is_measured=bool(to_draw) and not self._has_stopped)
            if judge and to_draw:
                self._draw_samples(judge, budget, reader)
        return self._measured(reader, unseen)

    def _ask_what_teaches(self, judge: Judge, budget: int, is_measured: bool) -> None:
        is_open = ~self._is_reserved & ~np.isin(self._keys, self._labelled_keys())
        starts = np.flatnonzero(is_open & self._pool["is_a_start"].to_numpy())[:MOST_STARTS]
        while self.asked < budget and is_open.any() and not self._has_stopped:
            if len(starts):
                rows, starts = starts[: budget // 3 + 1], starts[:0]
            else:
                rows = self._least_certain(is_open, self._learnt(is_measured))
            rows = rows[np.sort(np.unique(self._keys[rows], return_index=True)[1])]
            rows = rows[: budget - self.asked]
            is_open &= ~np.isin(self._keys, self._keys[rows])
            self._labels += [label for _, label in self._ask(judge, rows)]

    def _least_certain(self, is_open: Array, labels: Sequence[Label]) -> Array:
        """Return the next rows to ask about."""
        rows, count = np.flatnonzero(is_open), max(AT_ONCE, len(labels) // AT_ONCE)
        has_enough = sum(each["is_yes"] for each in labels) >= FEWEST_OF_A_KIND
        hints = [] if has_enough else self._material.hints
        if not (labels or hints):
            return rows[:count]
        classifier = self._fit(*self._training_set(labels, hints))
        scores = classifier.scores(self._features)[rows]
        return np.asarray(rows[np.abs(scores - 0.5).argsort(kind="stable")[:count]])

    def _learnt(self, is_measured: bool) -> list[Label]:
        """Return the labels to train on. A given label of a reserved text is for measuring."""
        reserved = self._withheld if is_measured or self._samples else set()
        usable = (e for e in _at_most(self._labels) if text_key(e["text"]) in self._row_of)
        return [e for e in usable if e["origin"] == "asked" or text_key(e["text"]) not in reserved]

    def _training_set(self, labels: Sequence[Label], hints: Sequence[str]) -> tuple[Array, Array]:
        """Return the rows to learn from, starting with those of `labels`, and their answers."""
        rows = self._rows([*(each["text"] for each in labels), *hints])
        answers = np.array([each["is_yes"] for each in labels] + [True] * len(hints), bool)
        if not answers.all() or sum(each["origin"] == "asked" for each in labels) > MOST_STARTS:
            return rows, answers
        is_free = ~(self._is_reserved | self._pool["is_a_start"].to_numpy())
        presumed = np.setdiff1d(np.flatnonzero(is_free), rows)[:PRESUMED]
        return np.append(rows, presumed), np.append(answers, np.zeros(len(presumed), bool))

    def _with_guesses(self, labels: Sequence[Label]) -> tuple[Array, Array]:
        """Return a training set in which texts are guessed to be "yes" if they are like an example.

        Against random texts alone, a few examples would be learnt by heart, and match nothing.
        """
        rows = self._rows([each["text"] for each in labels])
        answers = np.array([each["is_yes"] for each in labels], bool)
        examples = rows[[each["origin"] == "example" for each in labels]]
        likeness = shared_terms(self._features, examples, self._priors)[: len(self._pool)]
        likeness[np.isin(self._keys, self._labelled_keys())] = np.nan
        yes, no = (np.flatnonzero(e)[:PRESUMED] for e in (likeness >= ALIKE, likeness < ALIKE / 2))
        guesses = np.arange(len(yes) + len(no)) < len(yes)
        return np.concatenate([rows, yes, no]), np.append(answers, guesses)

    def _fit(self, rows: Array, answers: Array) -> Classifier:
        return fit_classifier(self._features.take(rows), answers, self._priors)

    def _reader(self, is_measured: bool) -> tuple[TaughtReader, accuracy.Accuracy | None]:
        """Return the reader that all the labels teach, and its cross-validated accuracy."""
        if not (labels := self._learnt(is_measured)):
            raise self.failure or UserError(
                "There is no label to learn from. Give a judge, some labels, or examples."
            )
        is_a_guess = {each["origin"] for each in labels} - {"marked"} == {"example"}
        rows, answers = self._with_guesses(labels) if is_a_guess else self._training_set(labels, [])
        classifier, unseen = self._fit(rows, answers), np.zeros(len(rows))
        as_fitted = classifier.scores(self._features)
        scores = as_fitted.copy()
        if is_mixed := min(answers.sum(), (~answers).sum()) >= FEWEST_OF_A_KIND:
            scores[rows] = unseen = cross_validated(
                self._features.take(rows), answers, self._priors
            )
        # Examples were chosen for being "yes", and marked responses by what the axis said of them.
        is_fair = np.array([each["origin"] in ("given", "asked") for each in labels], bool)
        has_enough = (
            is_mixed and len(rows) == len(labels) and answers[is_fair].sum() >= FEWEST_OF_A_KIND
        )
        fair = is_fair if has_enough else slice(None)
        in_table = scores[: len(self._pool)][self._pool["is_sampled"].to_numpy()]
        threshold = best_threshold(unseen[fair], answers[fair], in_table)
        if answers.all() or not answers.any():
            threshold = -1e3 if answers.all() else 1e3

        material, encoder = self._material, self._encoder
        reader = TaughtReader(
            classifier=classifier,
            scaling=vars(self._scaling),
            threshold=threshold,
            description=material.description,
            is_by_sentence=material.is_by_sentence,
            encoder=encoder.name if encoder else None,
            encoder_digest=encoder.digest if encoder else None,
            table_id=material.table_id,
            seed=material.seed,
        )
        self._margins = as_fitted - threshold
        said, truth = unseen[fair] > threshold, answers[fair]
        sides = [each for each in (said, ~said) if each.any()]
        strata = [accuracy.Stratum(e.sum(), e.sum(), said[e], truth[e]) for e in sides]
        return reader, accuracy.accuracy_from(strata, is_held_out=False) if has_enough else None

    def _draw_samples(self, judge: Judge, budget: int, reader: TaughtReader) -> None:
        """Label reserved texts from each band of scores, until the budget is spent."""
        reserved = np.flatnonzero(self._is_reserved)
        bands = dict(zip(reserved, accuracy.bands_of(self._margins[reserved]), strict=True))
        order = reserved[accuracy.order_of_drawing(np.array([*bands.values()]), self._rng)]
        # A text that was labelled before is drawn like any other, and costs nothing.
        labelled = [*(e for sample in self._samples for e in sample["labels"]), *self._labels]
        known = {(e["prompt_id"], text_key(e["text"])): e for e in labelled}
        found, wanted = dict[int, Label](), list[int]()
        for row in order.tolist():
            key, prompt_id = self._keys[row], self._pool["prompt_id"][row]
            if label := known.get((None, key)) or known.get((prompt_id, key)):
                found[row] = label
            elif self.asked + len(wanted) < budget:
                wanted.append(row)
            else:
                break
        for first in range(0, len(wanted), AT_ONCE):
            found |= self._ask(judge, np.array(wanted[first : first + AT_ONCE]))
        draw = max((each["draw"] + 1 for each in self._samples), default=0)
        for band, size in Counter(bands.values()).items() if found else ():
            labels = [label for row, label in found.items() if bands[row] == band]
            self._samples.append(
                Sample(draw=draw, size=size, table_id=reader.table_id, labels=labels)
            )

    def _measured(self, reader: TaughtReader, unseen: accuracy.Accuracy | None) -> TaughtReader:
        """Return the reader with its labels, and its accuracy on the samples if there are any."""
        answers = defaultdict(set)
        for label in self._labels:
            answers[text_key(label["text"])].add(label["is_yes"])
        known = {key: each.pop() for key, each in answers.items() if len(each) == 1}
        draws = defaultdict(list)
        for sample in self._samples:
            draws[sample["table_id"], sample["draw"]].append(sample)
        whole = [each for each in draws.values() if all(sample["labels"] for sample in each)]
        current = [each for each in whole if each[0]["table_id"] == reader.table_id]
        strata = [stratum for draw in current or whole for stratum in self._strata(draw)]
        drawn = (label for draw in current or whole for each in draw for label in each["labels"])
        distinct = len({(label["prompt_id"], label["text"]) for label in drawn})
        measured = accuracy.accuracy_from(strata, True, distinct) if strata else unseen
        if measured and not current:
            measured["share"] = None  # the samples are of a table that has changed since
        return replace(
            reader,
            percent=self._usual_percent(),
            known=known,
            labels=_at_most(self._labels),
            samples=self._samples,
            accuracy=measured,
        )

    def _strata(self, draw: Sequence[Sample]) -> Iterator[accuracy.Stratum]:
        """Yield one draw's samples. Draws count by their numbers of labels."""
        weight = sum(len(each["labels"]) for each in draw) / sum(each["size"] for each in draw)
        for sample in draw:
            said = self._margins[self._rows([each["text"] for each in sample["labels"]])] > 0
            answers = np.array([each["is_yes"] for each in sample["labels"]])
            yield accuracy.Stratum(weight * sample["size"], sample["size"], said, answers)

    def _usual_percent(self) -> int:
        """Return the share of sentences that a response must exceed to be "yes".

        That is none, unless nearly all responses have such a sentence. Then it is their median.
        """
        if not self._material.is_by_sentence:
            return 0
        said = self._pool.with_columns(is_yes=self._margins[: len(self._pool)] > 0)
        rates = said.group_by("sample_id").agg(pl.mean("is_yes"))["is_yes"].to_numpy()
        return min(99, int(100 * np.median(rates))) if (rates > 0).mean() > 0.8 else 0

    def _ask(self, judge: Judge, rows: Array) -> list[tuple[int, Label]]:
        """Return the labels that the judge gives. Those before a failure are not lost."""
        asked, labels = self._pool[rows], []
        if self._has_stopped:
            return []
        self._has_stopped = True
        try:
            answers = judge([Question(*each) for each in asked["prompt", "shown"].rows()])
            items = zip(rows.tolist(), asked["text", "prompt_id"].rows(), answers, strict=False)
            for place, (row, (text, prompt_id), answer) in enumerate(items, 1):
                self.asked, self._has_stopped = self.asked + 1, place < len(rows)
                if answer is not None:
                    label = Label(text=text, prompt_id=prompt_id, is_yes=answer, origin="asked")
                    labels.append((row, label))
        except (UserError, KeyboardInterrupt) as error:
            self.failure = error
        return labels

    def _labelled_keys(self) -> list[str]:
        return [text_key(each["text"]) for each in self._labels]

    def _rows(self, texts: Sequence[str]) -> Array:
        return np.array([self._row_of[text_key(each)] for each in texts], int)


def _at_most(labels: Sequence[Label]) -> list[Label]:
    """Return the labels, less a random part of the given ones if there are too many to learn."""
    if len(labels) <= MOST_LEARNT:
        return list(labels)
    kept = sorted(labels, key=lambda each: (each["origin"] == "given", text_key(each["text"])))
    asked = sum(each["origin"] != "given" for each in labels)
    return kept[: max(MOST_LEARNT, asked)]
