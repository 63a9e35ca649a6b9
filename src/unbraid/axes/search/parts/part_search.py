"""The whole search for parts: it chooses views from the data, and ranks what each one shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from unbraid.axes.axis import TEXT, WORDING
from unbraid.axes.evidence.frames import is_long_prose
from unbraid.axes.evidence.observations import NO_WORD, totals
from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.part import PartReader, StepReader, rates_of
from unbraid.axes.search.candidate import Candidate, SearchContext
from unbraid.axes.search.depth import indicators, rough_accuracy_from_opening
from unbraid.axes.search.markers import Marker
from unbraid.axes.search.parts import ranking
from unbraid.axes.search.parts.merit import Judge, Merit, is_a_choice
from unbraid.axes.search.parts.proposals import above_the_gap, common_features, recurring_parts
from unbraid.axes.search.parts.rules import EXACT, ReaderFitter
from unbraid.axes.search.parts.table import FeatureTable, correlations
from unbraid.axes.search.parts.unions import wordings
from unbraid.axes.search.parts.widening import widened
from unbraid.axes.search.typical import quoted, typical
from unbraid.axes.views import IN_THE_TEXT, RESPONSE, SENTENCE

# The factorizations see no more than this, so that their time is bounded.
MOST_RESPONSES, MOST_CHARACTERS, LONGEST_RESPONSE, ENOUGH_OF_A_PROMPT = 5000, 3_000_000, 12_000, 8
# Some tens of thousands of witnesses are tried, so chance alone gives a z of about 5 now and then.
# A view shows nothing unless one of its parts is beyond that.
LEAST_Z_OF_THE_BEST = 5.8
NEAR = 0.65  # the correlation at which the runs that found one part vouch for another too
LEAST_MARK = 0.45  # a part that no feature correlates with so well is only what others leave
MOST_MARKERS, MOST_LINES_READ = 6, 300  # for a name
KINDS_OF_STEP = "kinds of step, sentence by sentence"


@dataclass(eq=False, kw_only=True)
class Part(Candidate):
    """A candidate with two values: to lack a part, and to have it."""

    merit: Merit
    name: str
    telling: list[str]  # the features that mark it
    channel: str

    def __post_init__(self) -> None:
        # These stand in for what a candidate would work out from n-grams.
        self.markers, self.explained_by = [Marker([], [])] * 2, self.merit.explained_by
        self.consequence = np.nan if isinstance(self.reader, StepReader) else self.merit.consequence

    @cached_property
    def opening_accuracy(self) -> float:
        return rough_accuracy_from_opening(self.context.openings, self.values, self.context.half)

    @property
    def absent_value(self) -> int:
        return 0


class Plan(NamedTuple):
    """One view to search."""

    channel: str
    unit: str
    turns: int  # scores of two views cannot be compared, so views take turns: this many in a row


def find_parts(context: SearchContext, known: Sequence[Candidate]) -> list[Part]:
    """The parts that say more than the `known` axes do, best first.

    The views that they are read by are added to the context's vocabulary.
    """
    sample, places = _sample(context)
    prompts = np.unique(context.prompts[places], return_inverse=True)[1]
    count = prompts.max() + 1
    words = sample.tokens.common_words(prompts, max(4, count // 100))
    sample.vocabulary = vocabulary = replace(sample.vocabulary, common_words=words)
    given = indicators([np.zeros(len(places), int), *(axis.values[places] for axis in known)])
    views, placed, earlier = {}, [], np.zeros((len(places), 0), bool)
    for plan in _plans(sample):
        # A kind of step is told by words that many prompts share, or it would be a topic.
        fewest = max(4, count // (10 if plan.unit == SENTENCE else 100))
        table = FeatureTable.of(*plan[:2], sample.observed(plan.channel), prompts, fewest)
        search = _ViewSearch(context, sample, table, f"{plan.channel} by {plan.unit}")
        parts, holds = search.parts(given, earlier)
        if parts:
            views[search.name] = table.view
            if not table.is_by_response:  # to take a step at all is no further strategy
                holds = totals(table.segments.row, holds, len(places)) > 0
            earlier = np.column_stack([earlier, holds])
        placed += [(rank / plan.turns, part) for rank, part in enumerate(parts, 1)]
        context.looked_for += [KINDS_OF_STEP] * (plan.unit == SENTENCE)
    if views:
        context.batch.vocabulary = replace(vocabulary, views=views)
    return [part for _, part in sorted(placed, key=lambda each: each[0])]


def _sample(context: SearchContext) -> tuple[Batch, Array]:
    """The responses to the first prompts, which are random, and their places in the context."""
    rows = context.rows.with_row_index("place").with_columns(pool=context.prompts)
    of_a_prompt = max(ENOUGH_OF_A_PROMPT, MOST_RESPONSES // len(context.corpus.sizes))
    rows = rows.sort("pool", "sample_id").filter(pl.int_range(pl.len()).over("pool") < of_a_prompt)
    sizes = pl.col("response").str.len_chars().clip(upper_bound=LONGEST_RESPONSE)
    rows = rows.head(MOST_RESPONSES).filter(sizes.cum_sum() <= MOST_CHARACTERS).sort("place")
    rows = rows.with_columns(pl.col("response").str.head(LONGEST_RESPONSE))
    if rows["response"].equals(context.rows["response"]):
        return context.batch, np.arange(len(rows))
    return Batch(rows, context.batch.vocabulary), rows["place"].to_numpy()


def _plans(sample: Batch) -> Iterator[Plan]:
    own_channels = [each for each in sample.vocabulary.channels if each != IN_THE_TEXT]
    yield from (Plan(channel, RESPONSE, 4) for channel in own_channels)
    if not own_channels and is_long_prose(sample.rows["response"]):
        yield Plan(IN_THE_TEXT, SENTENCE, 5)
    yield Plan(IN_THE_TEXT, RESPONSE, 1)


class _ViewSearch:
    def __init__(
        self, context: SearchContext, sample: Batch, table: FeatureTable, name: str
    ) -> None:
        self._context, self._table, self.name = context, table, name
        self._texts, self._tokens = sample.rows["response"].to_list(), sample.tokens
        self._is_text = table.view.channel == IN_THE_TEXT
        self._is_prose = self._is_text and context.is_prose
        self._is_code = self._is_text and not context.is_prose
        self._sources = context.batch.vocabulary.channels[table.view.channel]

    def parts(self, known: Array, earlier: Array) -> tuple[list[Part], Array]:
        """The parts, best first, and which units have them.

        `known` and `earlier` are [responses, any]: the known axes' values, and other views' parts.
        """
        table = self._table
        holds, runs = self._proposed() if table.view.names else (earlier[:, :0], np.zeros(0))
        if not len(runs):
            return [], holds
        # A call says more than its words do, so words take nothing from another channel.
        is_beyond_known = table.is_by_response and self._is_text
        known = known if is_beyond_known else np.zeros((len(holds), 1))
        judge = Judge(table, self._sources, self._is_prose, known, self._tokens.relatives())
        joins = wordings(table, holds, judge.strength)
        holds, runs = np.column_stack([holds, holds @ joins]), np.append(runs, runs @ joins)
        readers, holds = self._fitted(holds)
        order, merits = self._chosen(judge, holds, runs, joins, earlier)
        readers, holds, left_out = self._apart([readers[n] for n in order], holds[:, order])
        marks, parts = table.marks(holds), list[Part]()
        for n, wider in enumerate(ranking.wider(holds)):
            has, merit = holds[:, n], merits[n]
            may_be_wording = is_beyond_known and wider and not merit.explained_by
            if may_be_wording and judge.is_a_wording_of(has, marks[n], holds[:, wider]):
                merit = replace(merit, explained_by=WORDING)
            parts.append(part := self._part(readers[n], has, marks[n], merit, parts))
            part.wider = [parts[each] for each in wider]
            part.name += f" without {parts[left_out[n]].name}" if n in left_out else ""
        return parts, holds

    @cached_property
    def _fitter(self) -> ReaderFitter:
        return ReaderFitter(self._table, self.name)

    def _fitted(self, holds: Array) -> tuple[list[PartReader], Array]:
        """A reader for each part, and which units have the part by that reader."""
        readers = self._fitter.readers(holds)
        return readers, np.column_stack([each.log_odds(self._table) > 0 for each in readers])

    def _chosen(
        self, judge: Judge, holds: Array, runs: Array, joins: Array, earlier: Array
    ) -> tuple[list[int], list[Merit]]:
        """The parts to keep, best first, and their merits. The last of `holds` are the unions."""
        table, settings, marks = self._table, self._context.settings, self._table.marks(holds)
        runs = (correlations(holds, holds) >= NEAR) @ runs if table.is_by_response else runs
        merits = list(map(judge.merit, holds.T, marks, map(int, runs)))
        is_open = np.minimum(holds.mean(0), 1 - holds.mean(0)) >= settings["least_share_of_a_part"]
        is_open &= [each.is_real for each in merits]
        if self._is_prose:
            is_open &= ~_echoes(table, holds, marks)
        if table.is_by_response:
            is_open &= marks.max(1) >= LEAST_MARK
            is_open &= np.abs(correlations(holds, earlier)).max(1, initial=0) < ranking.SAME
        stands = (is_open & [not each.explained_by for each in merits])[len(joins) :]
        for n in np.flatnonzero(joins @ stands):
            merits[n] = replace(merits[n], explained_by=WORDING)
        scores = is_open * [each.score * (1e-6 if each.explained_by else 1) for each in merits]
        order = ranking.ranked(holds, scores, self._is_code)[: 2 * settings["most_parts"]]
        if max((merits[n].strict_z for n in order), default=0) < LEAST_Z_OF_THE_BEST:
            order = []
        return order, [merits[n] for n in order]

    def _apart(
        self, readers: list[PartReader], holds: Array
    ) -> tuple[list[PartReader], Array, dict[int, int]]:
        """In code, a part that no one feature defines leaves out a better one that fills it.

        The last result gives, for each such part, the one that it leaves out.
        """
        if not self._is_code:
            return readers, holds, {}
        left_out = {n: e for n, e in ranking.intruders(holds).items() if readers[n].is_scaled}
        left_out = {n: e for n, e in left_out.items() if e not in left_out}
        for n, other in left_out.items():
            readers[n : n + 1], holds[:, [n]] = self._fitted(holds[:, [n]] & ~holds[:, [other]])
        return readers, holds, left_out

    def _proposed(self) -> tuple[Array, Array]:
        table = self._table
        proposals = recurring_parts(table, self._context.rng)
        if table.is_by_response and self._is_prose:
            proposals = widened(table, proposals)
        if table.is_by_response:
            # Outside the text, a single event may be a strategy already.
            least_share, most, runs = (0.25, 8, 2) if self._is_text else (0.02, 40, 6)
            proposals = proposals.joined(common_features(table, least_share, most, runs))
        varies = proposals.holds.any(0) & ~proposals.holds.all(0)
        return proposals.holds[:, varies], proposals.runs[varies]

    def _part(
        self, reader: PartReader, has: Array, marks: Array, merit: Merit, before: Sequence[Part]
    ) -> Part:
        table = self._table
        if not table.is_by_response:
            reader = StepReader(**vars(reader), usual_rate=_gap_in(rates_of(has, table)))
        best = np.argsort(-marks, kind="stable")[: 4 * MOST_MARKERS]
        names = [table.view.names[n] for n in best if marks[n] >= marks.max() / 2]
        telling = list(dict.fromkeys(map(self._readable, names)))[:MOST_MARKERS]
        name = self._name(has, marks, merit, {part.name for part in before})
        return Part(
            self._context,
            reader,
            TEXT,
            None,
            merit.strength,
            merit=merit,
            name=name,
            telling=telling,
            channel=table.view.channel,
        )

    def _readable(self, feature: str) -> str:
        """Such as `let me` for a run of words, and `block: for while` for any other kind."""
        kind, _, words = feature.partition(" ")
        if kind in ("word", "start", "first", "opening", "frame"):
            return words.replace(NO_WORD, "…")
        return self._sources[0].name_for([feature]) or ": ".join(
            filter(None, [kind, words.replace(f" {NO_WORD}", "")])
        )

    def _name(self, has: Array, marks: Array, merit: Merit, taken: set[str]) -> str:
        table = self._table

        def may_name(feature: str) -> bool:
            return merit.is_the_environments or is_a_choice(feature, table, self._sources)

        if name := self._sources[0].name_for(list(filter(may_name, table.best_markers(marks)))):
            features = (table.view.names[n] for n in np.argsort(-marks, kind="stable"))
            others = map(self._readable, filter(may_name, features))
            return next((each for each in chain([name], others) if each not in taken), name)
        sizes = np.diff(table.in_segments.indptr)
        fit = (
            has[table.owners]
            * (table.in_segments @ marks.clip(0) ** 2)
            / (sizes + 2 * sizes.mean())
        )
        best = np.argsort(-fit, kind="stable")[: max(1, (fit > 0).sum())]
        places = zip(*(each[best] for each in table.segments), strict=True)
        said = [self._texts[row][start:end] for row, start, end in islice(places, MOST_LINES_READ)]
        unused = [each for each in said if quoted(each) not in taken] or said
        return quoted(typical(unused[: max(5, min(60, len(best) // 10))]))


def _gap_in(rates: Array) -> float:
    """The rate that best parts the responses that take a step often from the others."""
    # A few very short responses would else be a class of their own.
    capped = rates.clip(max=max(np.quantile(rates, 0.95), rates[rates > 0].min()))
    is_often = above_the_gap(capped[:, None])[:, 0]
    return float(rates[~is_often].max() + rates[is_often].min(initial=1)) / 2


def _echoes(table: FeatureTable, holds: Array, marks: Array) -> Array:
    """Which parts are just a piece of an exact one, with no marker of their own."""
    best = marks.argmax(1)
    is_marked = (table.present[:, best].toarray() * holds).sum(0) >= 0.95 * holds.sum(0)
    return np.asarray((marks.max(0) >= EXACT)[best] & is_marked & (marks.max(1) < EXACT))
