"""One group's distinct responses as weighted feature vectors, and the views that a head gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

# Whitening's ridge is RIDGE mean eigenvalues over the number of prompts, and at least MIN_RIDGE.
RIDGE, MIN_RIDGE = 150, 1e-3
# A direction whose variance is under this share of the ridge is dropped, for speed.
FAINTEST = 0.1
# The value of a constant feature, which lets a head favour a frequent code.
BIAS = 2.0
# Scales the features down, so that a direction shared by all three parts suits the learning rate.
RICH_SCALE = 0.7
MAIN_DIRECTIONS = 8


@dataclass(frozen=True)
class Responses:
    features: Tensor  # [rows, dimensions]
    prompts: Tensor  # [rows]: the row's prompt, numbered from 0 without gaps
    shares: Tensor  # [rows]: the row's share of its prompt's samples

    @cached_property
    def prompt_count(self) -> int:
        return int(self.prompts.max()) + 1

    def prompt_means(self, values: Tensor) -> Tensor:
        """Average `values`, [rows, columns], over each prompt's samples: [prompts, columns]."""
        totals = values.new_zeros(self.prompt_count, values.shape[1])
        return totals.index_add(0, self.prompts, self.shares[:, None] * values)

    def residuals(self) -> Tensor:
        """Subtract from each row's features the mean of its prompt."""
        return self.features - self.prompt_means(self.features)[self.prompts]

    def weighted(self, values: Tensor) -> Tensor:
        """Scale the rows so that `result.T @ result` is the second moment over samples."""
        return values * (self.shares[:, None] / self.prompt_count).sqrt()

    def with_features(self, features: Tensor) -> "Responses":
        return replace(self, features=features)

    def some_prompts(self, share: float, generator: torch.Generator) -> Tensor:
        """Mask the rows of a random `share` of the prompts, and of at least one."""
        ranks = torch.randperm(self.prompt_count, generator=generator)
        return ranks[self.prompts] < max(1, round(share * self.prompt_count))

    def rows(self, kept: Tensor) -> "Responses":
        prompts = self.prompts[kept].unique(return_inverse=True)[1]
        return Responses(self.features[kept], prompts, self.shares[kept])


@dataclass(frozen=True)
class View:
    """Two feature sets for the same rows. Random starts use `plain`, and final heads use `rich`."""

    plain: Responses
    rich: Responses

    def rows(self, kept: Tensor) -> "View":
        return View(self.plain.rows(kept), self.rich.rows(kept))


def all_directions(responses: Responses, widths: Sequence[int]) -> View:
    """Whiten the states, the gradients and the profile, which have these `widths`, one by one.

    A split that shows in several then needs a smaller head than one that rests on a quirk of the
    hidden states.
    """
    columns = responses.features.split(list(widths), 1)
    states, gradients, profile = map(responses.with_features, columns)
    parts = [
        _whitened(_standardised(states)),
        _whitened(_centred(profile)),
        _whitened(_standardised(gradients)),
    ]
    return View(
        responses.with_features(_with_bias(torch.cat(parts[:2], dim=1))),
        responses.with_features(_with_bias(RICH_SCALE * torch.cat(parts, dim=1))),
    )


def main_directions(responses: Responses, state_width: int) -> View:
    """Keep the few directions in which the hidden states of one prompt's responses differ most.

    If no two responses are alike, a head that sees every direction can fit any split.
    """
    states = _centred(responses.with_features(responses.features[:, :state_width]))
    residuals = states.weighted(states.residuals())
    deviations = _deviations(residuals)
    variances, directions = _principal(residuals / deviations)
    whitening = (directions / (variances + 1e-3 * variances[0] + 1e-12).sqrt())[:, :MAIN_DIRECTIONS]
    main = states.with_features(_with_bias(states.features / deviations @ whitening))
    return View(main, main)


def without_structure(responses: Responses, generator: torch.Generator) -> Responses:
    """Draw the null: the same prompt means, with Gaussian residuals of the same covariance."""
    residuals = responses.residuals()
    variances, directions = _principal(responses.weighted(residuals))
    noise = torch.randn(len(residuals), len(variances), generator=generator) * variances.sqrt()
    return responses.with_features(responses.features - residuals + noise @ directions.T)


def _with_bias(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 1), value=BIAS)


def _whitened(centred: Responses) -> Tensor:
    """Whiten, so that a small but consistent difference counts as much as a large one."""
    variances, directions = _principal(centred.weighted(centred.features))
    ridge = max(RIDGE / centred.prompt_count * float(variances.mean()), MIN_RIDGE)
    whitening = (directions / (variances + ridge).sqrt())[:, variances > FAINTEST * ridge]
    return centred.features @ whitening


def _standardised(responses: Responses) -> Responses:
    centred = _centred(responses)
    return centred.with_features(centred.features / _deviations(centred.weighted(centred.features)))


def _centred(responses: Responses) -> Responses:
    features = responses.features
    return responses.with_features(features - responses.prompt_means(features).mean(0))


def _deviations(weighted: Tensor) -> Tensor:
    return weighted.square().sum(0).sqrt().clamp(min=1e-6)


def _principal(weighted: Tensor) -> tuple[Tensor, Tensor]:
    """Return the principal variances, largest first, and their directions as columns."""
    variances, directions = torch.linalg.eigh((weighted.T @ weighted).double())
    return variances.flip(0).clamp(min=0).float(), directions.flip(1).float()
