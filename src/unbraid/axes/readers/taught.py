"""The reader of an axis that was learnt from labels, and the file that holds it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from unbraid.axes.evidence.encoder import Encoder, load_encoder
from unbraid.axes.evidence.tokens import Array, Segments
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.readers.registry import READERS
from unbraid.axes.stored_types import as_stored, from_stored
from unbraid.axes.teaching.accuracy import Accuracy
from unbraid.axes.teaching.classifier import Classifier, Linear
from unbraid.axes.teaching.features import Extracted, Scaling
from unbraid.axes.teaching.labels import Label, Sample, text_key
from unbraid.errors import UserError
from unbraid.seeds import stable_id
from unbraid.storage.tables import check_stamp, stamp_for

STEEPNESS = 10  # from a score's distance to the threshold, to the log-odds of the probability


class _Read(NamedTuple):
    """The verdicts on a batch's units, which are its responses or else its sentences."""

    chances: Array
    places: Segments  # the sentences that show "yes"


@dataclass(frozen=True, eq=False, kw_only=True)
class TaughtReader(Reader):
    """Says yes where a classifier's score is above a threshold. It needs no judge."""

    classifier: Sequence[Any]  # a `Classifier`, or the lists into which JSON turns one
    scaling: Mapping[str, Any]  # the fields of a `Scaling`
    threshold: float
    description: str | None = None
    # If so, each sentence is classified, and a response is "yes" if over `percent` of them are.
    is_by_sentence: bool = False
    percent: int = 0
    encoder: str | None = None
    encoder_digest: str | None = None
    # A labelled text keeps its label, unless that was drawn for measuring. See `text_key`.
    known: Mapping[str, bool] = field(default_factory=dict)
    labels: Sequence[Label] = ()
    samples: Sequence[Sample] = ()
    accuracy: Accuracy | None = None
    table_id: str = ""  # of the table that the accuracy's share is about
    seed: int = 0  # it chose the texts that are kept for random samples

    @property
    def usual_rate(self) -> float:
        return self.percent / 100

    def read(self, batch: Batch) -> Array:
        rates = self.rates(batch)
        chances = self._read(batch).chances if rates is None else rates > self.usual_rate
        return np.column_stack([1.0 - chances, chances])

    def rates(self, batch: Batch) -> Array | None:
        if not self.is_by_sentence:
            return None
        row, count = batch.sentences[0].row, len(batch.rows)
        said = np.bincount(row, self._read(batch).chances > 0.5, count)
        return np.asarray(said / np.bincount(row, None, count).clip(1))

    def spans(self, batch: Batch, values: Array) -> dict[int, Segments]:
        """Return every sentence of the kind or, for a whole response, its most telling sentence."""
        return {1: self._read(batch).places}

    def _read(self, batch: Batch) -> _Read:
        if self not in batch.cache:
            texts = batch.sentences[1].strings if self.is_by_sentence else batch.rows["response"]
            chances, places = self.chances(texts, batch.cache)
            is_yes = chances > 0.5
            if self.is_by_sentence:
                places = Segments(*(each[is_yes] for each in batch.sentences[0]))
            else:
                places = Segments(*(each[is_yes[places.row]] for each in places))
            batch.cache[self] = _Read(chances, places)
        read: _Read = batch.cache[self]
        return read

    def chances(self, texts: pl.Series, cache: dict[Any, Any]) -> _Read:
        """Return the probability of "yes" for each text, and each text's highest sentence."""
        # Axes with the same encoder share this step, which takes most of the time.
        if (key := ("extracted", self.is_by_sentence, self.encoder_digest)) not in cache:
            cache[key] = Extracted.of(texts, self._encoder())
        features = Scaling(**self.scaling).features(cache[key])
        classifier = Classifier(*(Linear(*each) for each in self.classifier))
        scores, best = classifier.scores_and_sentences(features)
        chances = expit(STEEPNESS * (scores - self.threshold)).astype(float)
        labels = np.array([self.known.get(text_key(each or "")) for each in texts], float)
        places = Segments(*(each[best] for each in cache[key].sentences))
        return _Read(np.where(np.isnan(labels), chances, labels), places)

    def _encoder(self) -> Encoder | None:
        encoder = load_encoder(self.encoder) if self.encoder else None
        if encoder and encoder.digest != self.encoder_digest:
            raise UserError(
                f"The encoder {self.encoder} is not the file that an axis was taught with. Put "
                "that file back, or learn from its labels again: `unbraid teach` with --budget 0."
            )
        return encoder

    def as_json(self) -> str:
        return json.dumps(stamp_for("taught_axis", {}) | {"reader": as_stored(READERS, self)})

    @classmethod
    def load(cls, file: Path) -> "TaughtReader":
        """Read a file with the text of `as_json`."""
        try:
            check_stamp(stored := json.loads(file.read_bytes()), "taught_axis", file)
            reader: TaughtReader = from_stored({"taught": READERS["taught"]}, stored["reader"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise UserError(
                f"{file} is missing, or is no taught axis. Name a file from a folder's "
                "axes/taught, or remove the entry under `define`."
            ) from error
        return reader


def file_of_taught(name: str) -> str:
    """Return the file of a taught axis in its folder. Any name gives a safe file of its own."""
    plain = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:60]
    return f"axes/taught/{plain if plain == name else f'{plain}-{stable_id(name)[:8]}'}.json"
