"""Finds a table's terms: the phrases and facts that many prompts share, less the topics."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csc_array, csr_array, hstack

from unbraid.axes.evidence.base import in_one_order
from unbraid.axes.evidence.observations import totals
from unbraid.axes.evidence.tokens import Array, firsts, indices
from unbraid.axes.readers.base import Batch
from unbraid.axes.rules.phrases import OPENINGS, OPENS_RESPONSE, OPENS_SENTENCE, words_of
from unbraid.axes.rules.rule import FACT
from unbraid.axes.search.by_prompt import ByPrompt
from unbraid.axes.search.legibility import is_legible
from unbraid.axes.search.terms import Terms, flags, ones_at
from unbraid.reading.transcripts import MODEL

LONGEST_PHRASE = 5  # words, of which the mark of an opening is one
MOST_TERMS = 5000
FEWEST_PROMPTS = 4  # that share a term. Among many prompts, one in two hundred must.
LEAST_FREEDOM = 0.4  # a term with less is a topic
Found = tuple[pl.DataFrame, csr_array]  # rows for `Terms.about`, and the sentences that have each


def find_terms(batch: Batch, prompts: Array, has_signs: bool) -> Terms:
    """The terms of these responses, whose `prompts` are numbered from 0. Topics are among them."""
    fewest, row = max(FEWEST_PROMPTS, (prompts.max() + 1) // 200), batch.sentences[0].row
    found = [*_phrases(batch, prompts, fewest, has_signs), *_facts(batch)]
    table = csr_array(hstack([table for _, table in found]))
    terms = Terms(pl.concat(about for about, _ in found), table, row, len(prompts), has_signs)
    spread = flags(ByPrompt(prompts).totals(terms.in_responses)).sum(0)
    about = terms.about.with_columns(spread=spread, freedom=1 - _copying(terms, _given(batch.rows)))
    return replace(terms, about=about).only(spread >= fewest)


def without_topics(terms: Terms, freedom: Array) -> Terms:
    """The terms that their prompts leave free, given any measure of that besides the copying."""
    terms = replace(terms, about=terms.about.with_columns(pl.col("freedom") * pl.Series(freedom)))
    if terms.has_signs:
        kept = usable = (terms["freedom"] > 0) & _marks_of_one_choice(terms)
    else:
        kept = terms["freedom"] > LEAST_FREEDOM
        usable = kept & terms["is_usable"] & ~_has_a_longer_form(terms, kept & terms["is_usable"])
        kept &= usable | (terms.lengths == 1)
    kept[np.lexsort([-terms["spread"], ~terms.is_a_fact, ~kept])[MOST_TERMS:]] = False
    return replace(terms, about=terms.about.with_columns(is_usable=usable)).only(kept)


def share_within_prompts(terms: Terms, by_prompt: ByPrompt) -> Array:
    """The share of each term's variance that lies between responses to one prompt.

    Or, if that is more, the share of the prompts on which it varies: no topic varies on many.
    """
    share, degrees = terms.in_responses.mean(0), max(1, terms.responses - len(by_prompt.sizes))
    within = by_prompt.squares(terms.in_responses) / degrees
    counts = by_prompt.totals(terms.in_responses)
    varies = flags(counts * by_prompt.sizes[:, None] - counts.power(2)).mean(0)
    return np.asarray((within / (share * (1 - share)).clip(1e-9)).clip(varies, 1))


def evenness(terms: Terms, prompts: Array) -> Array:
    """From 0 to 1, how evenly the prompts share the sentences that have each term."""
    counts = totals(prompts[terms.row], terms.in_sentences)
    return np.asarray(counts.sum(0) / np.sqrt((counts.power(2).sum(0) * counts.shape[0]).clip(1)))


def _phrases(batch: Batch, prompts: Array, fewest: int, has_signs: bool) -> Iterator[Found]:
    """For each length, the phrases that `fewest` prompts share. Only those are lengthened."""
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
        legible = is_legible(names, has_signs)
        kept = legible | names.str.contains(r"^\p{L}+$").to_numpy()
        about = pl.DataFrame({"name": names, "is_usable": legible})
        about = about.with_columns(is_the_environments=False)
        table = ones_at(sentence[at], phrase, (len(row), len(names)))
        yield about.filter(kept), table[:, np.flatnonzero(kept)]


def _facts(batch: Batch) -> Iterator[Found]:
    """A fact belongs to the last sentence of its response that starts no later, or to the first."""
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
    """What each response was given: its prompt, and in a transcript what tools and users said."""
    if "whole" not in rows.columns or rows["whole"].is_null().all():
        return rows["prompt"]
    replies = [
        " ".join(whole[e["start"] : e["end"]] for e in spans or () if e["role"] != MODEL)
        for whole, spans in rows["whole", "spans"].rows()
    ]
    return rows["prompt"] + " " + pl.Series(replies)


def _copying(terms: Terms, prompts: pl.Series) -> Array:
    """For each term, how well a response's having a word of it goes with its being given that."""
    distinct = prompts.unique(maintain_order=True)
    said = words_of(distinct.str.tail(8000)).list.unique().to_frame("word").with_row_index()
    said = said.explode("word").drop_nulls()
    column, shape = indices(said["word"], terms.names), (len(distinct), len(terms.names))
    asked = ones_at(said["index"].to_numpy()[column >= 0], column[column >= 0], shape)
    prompt, count = indices(prompts, distinct), len(prompts)
    a, b = np.bincount(prompt) @ asked / count, terms.in_responses.sum(0) / count
    both = (totals(prompt, terms.in_responses) * asked).sum(0) / count
    alike = (both - a * b) / np.sqrt((a * (1 - a) * b * (1 - b)).clip(1e-4))
    most, (term, word) = np.zeros(len(alike)), terms.parts.nonzero()
    np.maximum.at(most, term, alike[word].clip(0, 1))
    return most


def _shorter_forms(terms: Terms) -> list[Array]:
    """For each term, its index without its first word, and without its last. Else -1."""
    shorter = (indices(terms.names.str.replace(e, ""), terms.names) for e in (r"^\S+ ", r" \S+$"))
    return [np.where(terms.lengths > 1, each, -1) for each in shorter]


def _has_a_longer_form(terms: Terms, among: Array) -> Array:
    """The phrases that nearly always have one word beside them. The longer form says more."""
    counts, has_one = terms.in_sentences.sum(0), np.zeros(len(among) + 1, bool)
    for shorter in _shorter_forms(terms):
        has_one[shorter[among & (counts >= 0.9 * counts[shorter])]] = True
    return has_one[:-1]


def _marks_of_one_choice(terms: Terms) -> Array:
    """Among formulas: one phrase for each set of responses, unless two shorter ones give that set.

    A phrase that spans two choices, such as a greeting and the separator after it, marks neither.
    """
    table = csc_array(hstack([terms.in_responses, np.ones((terms.responses, 1), np.float32)]))
    first, last = _shorter_forms(terms)
    is_new = terms.in_responses.sum(0) < 0.98 * (table[:, first] * table[:, last]).sum(0)
    # Phrases have the same sum of random numbers if the same responses have them.
    sums = np.random.default_rng(0).random(terms.responses) @ terms.in_responses
    about = terms.about.with_columns(is_new=is_new, sums=sums, length=terms.lengths)
    longest = pl.int_range(pl.len()) == pl.col("length").arg_max()
    return about.select((longest & pl.col("is_new").any()).over("sums")).to_series().to_numpy()
