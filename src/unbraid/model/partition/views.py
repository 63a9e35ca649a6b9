"""Two ways to present the features to the head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid.model.partition.responses import Responses

# Whitening is held back by this many mean eigenvalues, divided by the number of prompts.
RIDGE, MIN_RIDGE = 150, 1e-3
# A direction with under this share of that ridge would hardly count, and is dropped for speed.
FAINTEST = 0.1
# The value of a constant feature, which lets a head favour a frequent code.
BIAS = 2.0
# Keeps a direction that all three parts share within reach of the head's learning rate.
RICH_SCALE = 0.7
MAIN_DIRECTIONS = 8


@dataclass(frozen=True)
class View:
    """The same rows twice. Random starts are made on `plain`, and heads end on `rich`."""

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

    Where no two responses are alike, a head that sees every direction can split them anyhow.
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
    """Whiten, so that a faint but regular difference counts as much as a loud one."""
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
