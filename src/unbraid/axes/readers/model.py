"""The reader of an axis that shows in a model's features."""

from dataclasses import dataclass

from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from unbraid.axes.features import Array
from unbraid.axes.readers.base import Batch, Reader
from unbraid.axes.readers.linear import Head, head_from, probabilities_by


@dataclass(frozen=True, eq=False)
class ModelReader(Reader):
    """A linear classifier that extends a partition to responses that the search never saw."""

    needs_model = True
    head: Head

    @classmethod
    def fit(cls, features: Array, values: Array) -> "ModelReader":
        scaler = StandardScaler()
        linear = LogisticRegression(C=0.1, max_iter=200).fit(scaler.fit_transform(features), values)
        weights = linear.coef_ / scaler.scale_
        biases = linear.intercept_ - weights @ scaler.mean_
        return cls(head_from(weights, biases, linear.classes_, values.max() + 1))

    def read(self, batch: Batch) -> Array:
        assert batch.model_features
        return probabilities_by(self.head, batch.model_features(batch.rows))

    def has_evidence(self, batch: Batch) -> Array:
        """Flag all but empty responses, since the evidence lies in no particular words."""
        return (batch.rows["response"].str.strip_chars() != "").to_numpy()
