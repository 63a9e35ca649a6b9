"""How unusual each response is, in its wording and in its pattern, from the text alone.

Nothing here sees a step or a score. That is what makes the test in `onsets.py` fair.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.analysis.estimates import Array
from unbraid.axes.evidence.encoder import Encoder
from unbraid.axes.evidence.ngrams import HashedWords, leading_bits
from unbraid.axes.evidence.tokens import Segments, Tokens, firsts, ones_at
from unbraid.axes.rules.phrases import OPENS_SENTENCE, phrase_in_words, sentences_of
from unbraid.axes.teaching.classifier import highest

PROMPT_READ = 4000  # characters, at a prompt's end
LEAST_SURPRISE = 1.5  # for a finding; about that of words which a third of the prompts have
SHORTNESS = 2  # words without surprise that every sentence is given, so that a scrap cannot lead
# A term that occurs twice in a prompt and its responses is that prompt's topic. If the prompt has
# many responses, the limit is instead this share of their number.
OF_A_TOPIC = 0.02
RARE = 0.05  # at most this share of responses have a rare phrase, or of prompts a rare pattern
PHRASE, FEWEST_WITH_A_PHRASE = 3, 6  # words; prompts
# A pattern is a run of this many words and signs. It keeps only the words that occur with this
# share of the prompts, and has a placeholder for the others.
PATTERN, COMMON = 5, 0.6
NEIGHBOURS, MOST_COMPARED = 3, 2000  # responses
MOST_ENCODED, MOST_BESIDE_ONE = 6000, 4  # sentences that are scored; other sentences for each


class Oddness(NamedTuple):
    """A score for each response, and the index of the sentence that earned it, or -1."""

    scores: Array
    sentence: Array


class _Counts(NamedTuple):
    """An entry for each distinct term of each sentence, sorted by term."""

    term: Array  # numbered from 0
    sentence: Array  # beyond the responses' sentences, an index stands for a prompt's own text
    prompts: Array  # [terms]: the number of prompts with the term
    repeats: Array  # the number of sentences under the same prompt that have the term
    times: Array  # how often the sentence has it
    hashes: Array  # [terms]


class Phrases(NamedTuple):
    in_sentences: csr_array  # [phrases, sentences]
    hashes: Array


@dataclass(frozen=True)
class Texts:
    """Responses as sentences and words. `rows` have `prompt_id`, `prompt` and `response`."""

    rows: pl.DataFrame

    @cached_property
    def prompt(self) -> Array:
        """[responses]: the index of each response's prompt."""
        return self.rows["prompt_id"].rank("dense").to_numpy().astype(np.int64) - 1

    @cached_property
    def prompt_texts(self) -> pl.Series:
        first = np.unique(self.prompt, return_index=True)[1]
        return self.rows["prompt"].gather(first).str.tail(PROMPT_READ)

    @cached_property
    def _sentences(self) -> tuple[Segments, pl.Series]:
        return sentences_of(self.rows["response"])

    @property
    def places(self) -> Segments:
        return self._sentences[0]

    @property
    def strings(self) -> pl.Series:
        return self._sentences[1]

    @cached_property
    def _words(self) -> HashedWords:
        return HashedWords.of(pl.concat([self.strings, self.prompt_texts]))

    @cached_property
    def _prompt_of_sentence(self) -> Array:
        return np.append(self.prompt[self.places.row], np.arange(len(self.prompt_texts)))

    @property
    def _hash_bits(self) -> int:
        """The bits of an integer that are left for a term's hash, beside a sentence's index."""
        return 63 - len(self._prompt_of_sentence).bit_length()

    def _counts(self, hashes: Array, is_counted: Array) -> _Counts:
        # One sort of packed integers does all the counting. Sentences are ranked by their prompt,
        # so that a term's entries for one prompt stand together.
        by_prompt = self._prompt_of_sentence.argsort(kind="stable")
        bits = 63 - self._hash_bits
        rank = by_prompt.argsort()[self._words.sentence[is_counted]]
        keys = np.sort(leading_bits(hashes[is_counted], self._hash_bits) << bits | rank)
        starts = np.flatnonzero(firsts(keys))
        times, keys = np.diff(starts, append=len(keys)), keys[starts]
        opens_a_term, sentence = firsts(keys >> bits), by_prompt[keys & (2**bits - 1)]
        opens_a_prompt = opens_a_term | firsts(self._prompt_of_sentence[sentence])
        term, run = opens_a_term.cumsum() - 1, opens_a_prompt.cumsum() - 1
        prompts, repeats = np.bincount(term[opens_a_prompt]), np.bincount(run)[run]
        return _Counts(term, sentence, prompts, repeats, times, keys[opens_a_term] >> bits)

    @cached_property
    def _surprise(self) -> Array:
        """[sentences]: the mean rarity of a sentence's words and pairs of words, across prompts.

        A term counts as nothing if the prompt has it, or another sentence under that prompt.
        """
        words, count = self._words, len(self._prompt_of_sentence)
        usual = (OF_A_TOPIC * np.bincount(self.prompt)).clip(1)[self._prompt_of_sentence]
        total = np.zeros(count)
        for hashes in (words.word, words.ngrams(2)):
            terms = self._counts(hashes, words.has_letters)
            rarity = np.log(len(self.prompt_texts) / terms.prompts)[terms.term]
            is_own = terms.repeats <= usual[terms.sentence]
            total += np.bincount(terms.sentence, rarity * is_own, count)
        lengths = np.bincount(words.sentence, minlength=count)
        return np.asarray(total / (lengths + SHORTNESS))[: len(self.strings)]

    def has_rare_words(self, sentences: Array) -> Array:
        """Flag the sentences whose words are rare in fact, and not only the table's rarest."""
        return np.asarray((sentences >= 0) & (self._surprise[sentences] >= LEAST_SURPRISE))

    def wording(self, encoder: Encoder | None) -> Oddness:
        """Score each response by its most surprising sentence."""
        scores = self._surprise
        if encoder and len(scores):
            scores = self._with_meaning(scores, encoder)
        return self._of_responses(scores)

    def _with_meaning(self, surprise: Array, encoder: Encoder) -> Array:
        """Add how far in meaning a sentence is from its prompt's others, and from the table.

        Encoding is slow, so only the most surprising sentences are scored. Each is compared with
        the prompt, and with the sentences around it.
        """
        chosen = np.argsort(-surprise, kind="stable")[: min(MOST_ENCODED, 2 * len(self.rows))]
        prompt = self._prompt_of_sentence
        near = chosen[:, None] + np.r_[-MOST_BESIDE_ONE // 2 : MOST_BESIDE_ONE // 2 + 1]
        near = np.unique(near.clip(0, len(surprise) - 1))
        every = np.append(near, len(surprise) + np.unique(prompt[chosen]))
        texts = pl.concat([self.strings, self.prompt_texts.str.tail(500)]).gather(every)
        vectors, scores = encoder.encode(texts.to_list()), np.full(len(surprise), -np.inf)
        own, usual = np.zeros((2, len(chosen)))
        for some in np.array_split(np.arange(len(chosen)), len(chosen) // 500 + 1):
            itself = every.searchsorted(chosen[some])
            cosines = vectors[itself] @ vectors.T
            cosines[np.arange(len(some)), itself] = 0
            is_own = prompt[chosen[some], None] == prompt[every]
            own[some] = np.where(is_own, cosines, 0).max(1)
            usual[some] = np.quantile(np.where(is_own, 0, cosines), 0.99, axis=1)
        scores[chosen] = standardised(surprise[chosen]) - standardised(own) - standardised(usual)
        return np.asarray(np.maximum(scores, np.quantile(scores[chosen], 0.1)))

    @cached_property
    def _patterns(self) -> tuple[csr_array, Array]:
        """Return the responses' rare patterns as vectors, and each sentence's weight in them."""
        words, prompts = self._words, len(self.prompt_texts)
        is_written = words.sentence < len(self.strings)
        small = leading_bits(words.word, 22)
        pairs = np.unique(small << 32 | self._prompt_of_sentence[words.sentence])
        is_common = np.bincount(pairs >> 32)[small] >= COMMON * prompts
        masked = words.masked(words.has_letters & ~is_common)
        terms = self._counts(masked.ngrams(PATTERN), is_written)
        rarity = np.log(prompts / terms.prompts) * (terms.prompts >= NEIGHBOURS)
        places = self.places.row[terms.sentence], terms.term
        vectors = csr_array((terms.times.astype(np.float32), places), (len(self.rows), len(rarity)))
        vectors.data = (np.log1p(vectors.data) * rarity[vectors.indices]).astype(np.float32)
        # Halfway to unit length, so that a short response is not alike by one pattern alone.
        squares = (vectors * vectors).sum(1)
        sizes = np.sqrt(squares + squares.mean() + 1e-9)
        is_rare = terms.prompts <= max(RARE * prompts, NEIGHBOURS + 1)
        vectors.data *= is_rare[vectors.indices] / np.repeat(sizes, np.diff(vectors.indptr))
        vectors.eliminate_zeros()
        weights = np.bincount(terms.sentence, (rarity * is_rare)[terms.term], len(self.strings))
        return vectors, weights

    def pattern_cosines(self, rows: Array) -> Array:
        """Return [rows, rows]: how alike these responses are in their rare patterns."""
        vectors = self._patterns[0][rows]
        products = (vectors @ vectors.T).toarray()
        sizes = np.sqrt(np.diag(products)) + 1e-9
        return np.asarray(products / sizes / sizes[:, None])

    def pattern(self) -> Oddness:
        """Score each response by the rare patterns that it shares with a few to other prompts."""
        vectors, weights = self._patterns
        compared = np.arange(0, len(self.rows), len(self.rows) // MOST_COMPARED + 1)
        others, scores = vectors[compared].T.tocsr(), np.zeros(len(self.rows))
        neighbours = np.zeros((NEIGHBOURS, len(scores)), int)
        for some in np.array_split(np.arange(len(scores)), len(scores) // MOST_COMPARED + 1):
            products = (vectors[some] @ others).toarray()
            products[self.prompt[some, None] == self.prompt[compared]] = 0
            for own in neighbours:
                nearest = np.arange(len(some)), products.argmax(1)
                scores[some] += products[nearest]
                products[nearest], own[some] = 0, compared[nearest[1]]
        # In a real group, the neighbours are close to others too. In a chance pair they are not.
        scores += scores[neighbours].mean(0) * (scores > 0)
        return Oddness(scores, self._of_responses(weights).sentence)

    def rare_phrases(self) -> Phrases:
        """Return the phrases that few responses have, but that recur under several prompts."""
        words = self._words
        is_counted = words.has_letters & (words.sentence < len(self.strings))
        terms = self._counts(words.ngrams(PHRASE), is_counted)
        is_kept = terms.prompts >= FEWEST_WITH_A_PHRASE
        opens_a_response = firsts(terms.term) | firsts(self.places.row[terms.sentence])
        is_kept &= np.bincount(terms.term[opens_a_response]) <= RARE * len(self.rows)
        own = is_kept[terms.term]
        places = (is_kept.cumsum() - 1)[terms.term[own]], terms.sentence[own]
        return Phrases(ones_at(*places, (is_kept.sum(), len(self.strings))), terms.hashes[is_kept])

    def in_words(self, phrases: Phrases, which: int) -> str:
        """Return one of the phrases for a reader, in quotes."""
        sentence = self.strings.gather(phrases.in_sentences[[which]].indices[:1])
        hashes = leading_bits(HashedWords.of(sentence).ngrams(PHRASE), self._hash_bits)
        end = int((hashes == phrases.hashes[which]).argmax()) + 1
        words = Tokens.of(sentence)["word"][max(0, end - PHRASE) : end].tolist()
        return phrase_in_words(" ".join([OPENS_SENTENCE] * (end < PHRASE) + words))

    def _of_responses(self, scores: Array) -> Oddness:
        best = highest(scores, self.places.row)
        result = Oddness(
            np.full(len(self.rows), scores.min(initial=0)), np.full(len(self.rows), -1)
        )
        rows = self.places.row[best]
        result.scores[rows], result.sentence[rows] = scores[best], best
        return result


def standardised(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() + 1e-9))
