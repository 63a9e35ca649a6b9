"""Finds the terms of which rules are made: the phrases and facts that many prompts share.

A term that the prompt predicts is a topic and not a choice, and is left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csc_array, csr_array, hstack

from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.evidence.tokens import Array, firsts, flags, indices, ones_at, totals
from unbraid.axes.measures import length_basis
from unbraid.axes.readers.base import Batch
from unbraid.axes.rules.phrases import OPENINGS, OPENS_RESPONSE, OPENS_SENTENCE, UNSPACED, words_of
from unbraid.axes.rules.rule import FACT, Rule
from unbraid.axes.search.correlations import ByPrompt
from unbraid.reading.transcripts import MODEL

MOST_TARGETS = 2000
LONGEST_PHRASE = 5  # words, of which the mark of an opening is one
MOST_TERMS = 5000
FEWEST_PROMPTS = 4  # prompts that must share a term, or one in two hundred if that is more
LEAST_FREEDOM = 0.4  # a term with less is a topic
Found = tuple[pl.DataFrame, csr_array]  # rows for `Terms.about`, and the sentences that have each

FUNCTION_WORDS = """
    a an the this that these those some any each such all both other another own same more most
    i me my we us our you your he him his she her it its they them their there here one
    am is are was were be been being do does did have has had will would can could may
    of to in on at by for from with as into onto about over up out off than through between
    and or but if so then not no nor also just very too which who whom what when where how
    let like thing things something get make way well even still really much many because
    的 了 是 在 和 与 也 都 就 而 及 着 或 我 你 他 她 它 们 这 那 个 一 为 以 有 之 其
""".split()  # noqa: SIM905
# An apostrophe cuts a contraction in two. A phrase may not begin or end between the halves.
CONTRACTION_ENDS = ["s", "t", "m", "d", "re", "ve", "ll"]
CONTRACTION_STARTS = [
    "don",
    "doesn",
    "didn",
    "isn",
    "aren",
    "wasn",
    "weren",
    "haven",
    "hasn",
    "couldn",
    "wouldn",
    "shouldn",
]
QUESTION = "?"


class Units(NamedTuple):
    """The responses, or their sentences, as rows on which correlations are measured."""

    table: csr_array  # [units, terms], of zeros and ones
    prompts: Array
    half: Array  # whether the unit's prompt is in the first of two random halves
    lengths: Array
    covariates: Array  # [units, any]: functions of the length, and all else that is controlled for
    are_sentences: bool


@dataclass(frozen=True)
class Terms:
    """A table's terms, and the sentences that have each. `about` has these columns for each term.

    name: the term, as a rule holds it.
    spread: the number of prompts that have a response with the term.
    freedom: 1 if the prompt does not predict whether a response has the term, and 0 if it does.
    is_usable: whether a rule may hold the term. The other terms serve only as targets.
    is_the_environments: whether the term is what a tool, a grader or a user said.
    """

    about: pl.DataFrame
    in_sentences: csr_array  # [sentences, terms], of zeros and ones
    row: Array  # the response of each sentence
    responses: int
    is_formulaic: bool  # in formulas, signs and function words are usable too

    def __getitem__(self, column: str) -> Array:
        return self.about[column].to_numpy()

    @property
    def names(self) -> pl.Series:
        return self.about["name"]

    @cached_property
    def in_responses(self) -> csr_array:
        return flags(totals(self.row, self.in_sentences, self.responses))

    @cached_property
    def is_a_fact(self) -> Array:
        return self.names.str.starts_with(FACT).to_numpy()

    @cached_property
    def lengths(self) -> Array:
        """The number of words in each term. A fact counts as one, as does an opening's mark."""
        return np.where(self.is_a_fact, 1, self.names.str.count_matches(" ").to_numpy() + 1)

    @cached_property
    def targets(self) -> Array:
        """The indices of the terms that a rule should predict: the commonest words and facts."""
        is_one = (self.lengths == 1) | self.is_formulaic
        commonest = np.argsort(-self.in_responses.sum(0) * is_one, kind="stable")
        return commonest[: min(MOST_TARGETS, is_one.sum())]

    @cached_property
    def constituents(self) -> csr_array:
        """[terms, terms]: 1 where the column is the row's term itself, or one of its words."""
        words = self.names.str.split(" ").to_frame().with_row_index().filter(~self.is_a_fact)
        words, own = words.explode("name").drop_nulls(), np.arange(len(self.names))
        column = indices(words["name"], self.names)
        row = np.append(own, words["index"].to_numpy()[column >= 0])
        return ones_at(row, np.append(own, column[column >= 0]), (len(own), len(own)))

    def is_the_environments(self, rule: Rule) -> bool:
        return bool((self["is_the_environments"] @ self.columns([rule])).any())

    def only(self, kept: Array) -> "Terms":
        table = self.in_sentences[:, np.flatnonzero(kept)]
        return replace(self, about=self.about.filter(kept), in_sentences=table)

    def of_responses(self, kept: Array) -> "Terms":
        sentences = np.flatnonzero(kept[self.row])
        table, row = self.in_sentences[sentences], (kept.cumsum() - 1)[self.row[sentences]]
        return replace(self, in_sentences=table, row=row, responses=int(kept.sum()))

    def columns(self, rules: list[Rule], less: bool = False) -> csc_array:
        """Return [terms, rules]: 1 for a rule's terms or, with `less`, for the term it excludes."""
        own = [[rule.less] * bool(rule.less) if less else rule.terms for rule in rules]
        names = pl.Series([term for each in own for term in each], dtype=pl.String)
        rule = np.repeat(np.arange(len(rules)), list(map(len, own)))
        return csc_array(ones_at(indices(names, self.names), rule, (len(self.names), len(rules))))

    def meeting(self, rules: list[Rule], table: csr_array) -> csr_array:
        """Return [rows, rules]: which rows of `in_sentences` or `in_responses` meet each rule."""
        has, lacks = (flags(table @ self.columns(rules, less)) for less in (False, True))
        return flags(has > lacks)

    def units(self, prompts: Array, half: Array, by_sentence: bool) -> Units:
        """Return the responses or the sentences as units. The arrays are [responses].

        A unit's length counts only content words outside fixed phrases, or a stock sentence would
        pass for length. In formulas, or with hardly any such words, length is not controlled for.
        """
        table = self.in_sentences if by_sentence else self.in_responses
        is_free = self["is_usable"] & (self.lengths == 1) & ~self.is_a_fact
        lengths = table @ (is_free & (not self.is_formulaic and is_free.sum() >= 10))
        row = self.row if by_sentence else slice(None)
        return Units(table, prompts[row], half[row], lengths, length_basis(lengths), by_sentence)


def find_terms(
    batch: Batch,
    prompts: Array,
    is_formulaic: bool,
    freedom: Callable[[Terms, Array], Array] | None = None,
) -> Terms:
    """Return the terms of some responses, whose `prompts` are numbered from 0, less the topics.

    A term is a topic if it is copied from the prompt. `freedom` is any further measure, from 0
    to 1, of how little the prompt predicts each term.
    """
    fewest, row = max(FEWEST_PROMPTS, (prompts.max() + 1) // 200), batch.sentences[0].row
    found = [*_phrases(batch, prompts, fewest, is_formulaic), *_facts(batch)]
    table = csr_array(hstack([table for _, table in found]))
    terms = Terms(pl.concat(about for about, _ in found), table, row, len(prompts), is_formulaic)
    spread = flags(ByPrompt(prompts).totals(terms.in_responses)).sum(0)
    about = terms.about.with_columns(spread=spread, freedom=1 - _copying(terms, _given(batch.rows)))
    terms = replace(terms, about=about).only(spread >= fewest)
    if freedom:
        about = terms.about.with_columns(pl.col("freedom") * pl.Series(freedom(terms, prompts)))
        terms = replace(terms, about=about)
    return _without_topics(terms)


def _without_topics(terms: Terms) -> Terms:
    if terms.is_formulaic:
        kept = usable = (terms["freedom"] > 0) & _marks_of_one_choice(terms)
    else:
        kept = terms["freedom"] > LEAST_FREEDOM
        usable = kept & terms["is_usable"] & ~_has_a_longer_form(terms, kept & terms["is_usable"])
        kept &= usable | (terms.lengths == 1)
    kept[np.lexsort([-terms["spread"], ~terms.is_a_fact, ~kept])[MOST_TERMS:]] = False
    return replace(terms, about=terms.about.with_columns(is_usable=usable)).only(kept)


def share_within_prompts(terms: Terms, prompts: Array) -> Array:
    """Return the share of each term's variance that lies between responses to one prompt.

    The share of prompts within which the term varies is a floor, since no topic varies in many.
    """
    by_prompt = ByPrompt(prompts)
    share, degrees = terms.in_responses.mean(0), max(1, terms.responses - len(by_prompt.sizes))
    within = by_prompt.squares(terms.in_responses) / degrees
    counts = by_prompt.totals(terms.in_responses)
    varies = flags(counts * by_prompt.sizes[:, None] - counts.power(2)).mean(0)
    return np.asarray((within / (share * (1 - share)).clip(1e-9)).clip(varies, 1))


def evenness(terms: Terms, prompts: Array) -> Array:
    """Return how evenly each term's sentences are spread over the prompts, from 0 to 1."""
    counts = totals(prompts[terms.row], terms.in_sentences)
    return np.asarray(counts.sum(0) / np.sqrt((counts.power(2).sum(0) * counts.shape[0]).clip(1)))


def _phrases(batch: Batch, prompts: Array, fewest: int, is_formulaic: bool) -> Iterator[Found]:
    """Yield the phrases of each length that `fewest` prompts share. Only these are extended."""
    row, sentences = batch.sentences[0].row, batch.sentences[1].strings
    table = pl.DataFrame({"word": words_of(sentences)}).with_row_index("sentence")
    first_words = pl.concat_list(pl.lit(OPENS_RESPONSE), pl.col("word").list.head(LONGEST_PHRASE))
    openings = table.filter(firsts(row)).with_columns(word=first_words)
    table = table.with_columns(word=pl.concat_list(pl.lit(OPENS_SENTENCE), "word"))
    table = pl.concat([table, openings]).explode("word").drop_nulls()
    words = pl.concat([pl.Series(list(OPENINGS)), table["word"]]).unique(maintain_order=True)
    word, sentence = np.append(indices(table["word"], words), 0), table["sentence"].to_numpy()
    names, at, phrase = pl.Series([""]), np.arange(len(sentence)), np.zeros(len(sentence), np.int64)
    for length in range(LONGEST_PHRASE):
        goes_on = (word[at + length] >= len(OPENINGS)) | (length == 0)
        at, key = at[goes_on], (phrase * len(words) + word[at + length])[goes_on]
        pairs = pl.DataFrame({"key": key, "prompt": prompts[row[sentence[at]]]})
        keys = pairs.unique()["key"].value_counts().filter(pl.col("count") >= fewest)["key"].sort()
        numbered = keys.to_frame().with_row_index()
        index = pairs.join(numbered, "key", "left", maintain_order="left")["index"]
        at, phrase = at[index.is_not_null().to_numpy()], index.drop_nulls().cast(int).to_numpy()
        last = words.gather(keys % len(words))
        names = names.gather(keys // len(words)) + " " * (length > 0) + last
        legible = is_legible(names, is_formulaic)
        kept = legible | names.str.contains(r"^\p{L}+$").to_numpy()
        about = pl.DataFrame({"name": names, "is_usable": legible})
        about = about.with_columns(is_the_environments=False)
        table = ones_at(sentence[at], phrase, (len(row), len(names)))
        yield about.filter(kept), table[:, np.flatnonzero(kept)]


def _facts(batch: Batch) -> Iterator[Found]:
    """Yield each source's facts, in the last sentence that starts no later, or in the first."""
    row, starts = batch.sentences[0].row, in_one_order(*batch.sentences[0][:2])
    for source, (kind, facts) in zip(
        batch.vocabulary.facts, batch.all_facts().items(), strict=True
    ):
        before = starts.searchsorted(in_one_order(facts.row, facts.start), side="right") - 1
        sentence = np.maximum(before, row.searchsorted(facts.row))
        kept = np.append(row, -1)[sentence] == facts.row
        theirs = np.array(list(map(source.is_the_environments, facts.names)), bool)
        about = pl.DataFrame({"name": f"{FACT}{kind}:" + facts.names}).with_columns(is_usable=True)
        table = ones_at(sentence[kept], facts.name[kept], (len(row), len(about)))
        yield about.with_columns(is_the_environments=theirs), table


def _given(rows: pl.DataFrame) -> pl.Series:
    """Return what the model was given: the prompt, and what tools and users said after it."""
    if "whole" not in rows.columns or rows["whole"].is_null().all():
        return rows["prompt"]
    replies = [
        " ".join(whole[e["start"] : e["end"]] for e in spans or () if e["role"] != MODEL)
        for whole, spans in rows["whole", "spans"].rows()
    ]
    return rows["prompt"] + " " + pl.Series(replies)


def _copying(terms: Terms, prompts: pl.Series) -> Array:
    """Return each term's highest correlation, over its words, between being given and written."""
    distinct = prompts.unique(maintain_order=True)
    said = words_of(distinct.str.tail(8000)).list.unique().to_frame("word").with_row_index()
    said = said.explode("word").drop_nulls()
    column, shape = indices(said["word"], terms.names), (len(distinct), len(terms.names))
    asked = ones_at(said["index"].to_numpy()[column >= 0], column[column >= 0], shape)
    prompt, count = indices(prompts, distinct), len(prompts)
    a, b = np.bincount(prompt) @ asked / count, terms.in_responses.sum(0) / count
    both = (totals(prompt, terms.in_responses) * asked).sum(0) / count
    alike = (both - a * b) / np.sqrt((a * (1 - a) * b * (1 - b)).clip(1e-4))
    most, (term, word) = np.zeros(len(alike)), terms.constituents.nonzero()
    np.maximum.at(most, term, alike[word].clip(0, 1))
    return most


def _shorter_forms(terms: Terms) -> list[Array]:
    """Return the index of each term without its first word, and without its last, or -1."""
    shorter = (indices(terms.names.str.replace(e, ""), terms.names) for e in (r"^\S+ ", r" \S+$"))
    return [np.where(terms.lengths > 1, each, -1) for each in shorter]


def _has_a_longer_form(terms: Terms, among: Array) -> Array:
    """Return which phrases nearly always occur inside a longer one, which says more."""
    counts, has_one = terms.in_sentences.sum(0), np.zeros(len(among) + 1, bool)
    for shorter in _shorter_forms(terms):
        has_one[shorter[among & (counts >= 0.9 * counts[shorter])]] = True
    return has_one[:-1]


def _marks_of_one_choice(terms: Terms) -> Array:
    """Keep one phrase for each set of formulas, unless two shorter phrases give that set.

    A phrase that spans two choices, such as a greeting and the separator after it, marks neither.
    """
    table = csc_array(hstack([terms.in_responses, np.ones((terms.responses, 1), np.float32)]))
    first, last = _shorter_forms(terms)
    is_new = terms.in_responses.sum(0) < 0.98 * (table[:, first] * table[:, last]).sum(0)
    # A sum of random numbers serves as a hash of the set of responses that have a phrase.
    sums = np.random.default_rng(0).random(terms.responses) @ terms.in_responses
    about = terms.about.with_columns(is_new=is_new, sums=sums, length=terms.lengths)
    longest = pl.int_range(pl.len()) == pl.col("length").arg_max()
    return about.select((longest & pl.col("is_new").any()).over("sums")).to_series().to_numpy()


def is_legible(phrases: pl.Series, is_formulaic: bool) -> Array:
    """Return which phrases say something to a reader, as a sign or a function word does not.

    A legible phrase begins and ends with a word, and has a content word or three function words. In
    formulas, signs are all there is, so every phrase passes.
    """
    opens = pl.col("phrase").str.contains_any(list(OPENINGS))
    words, word = pl.col("phrase").str.split(" ").list.slice(opens.cast(pl.Int8)), pl.element()
    is_a_word = word.str.contains(r"\p{L}")
    is_content = is_a_word & ~word.is_in([*FUNCTION_WORDS, *CONTRACTION_ENDS, *CONTRACTION_STARTS])
    # One letter says little, and one character of a script without spaces says half as much.
    is_unspaced = word.str.contains(f"[{UNSPACED}]")
    weight = pl.when(is_unspaced).then(0.5).otherwise(word.str.len_chars() > 1)
    content = words.list.eval(is_content * weight).list.sum()
    length = words.list.eval(
        is_a_word & (word.str.len_chars() > 1) | word.is_in(["i", "a"])
    ).list.sum()
    first, last = words.list.first(), words.list.last()
    is_whole = first.str.contains(r"\p{L}") & ~first.is_in(CONTRACTION_ENDS)
    is_whole &= last.str.contains(r"\p{L}") & ~last.is_in(CONTRACTION_STARTS)
    is_whole &= ~pl.col("phrase").str.contains("[*#`]")  # Markdown's signs
    legible = is_whole & ((content >= 1) | (length + opens >= 3)) | (pl.col("phrase") == QUESTION)
    legible = words.list.len() > 0 if is_formulaic else legible.fill_null(False)
    return pl.DataFrame({"phrase": phrases}).select(legible).to_series().to_numpy()
