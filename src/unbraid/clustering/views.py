"""Two ways to present hidden states to the head."""

import torch
from torch import Tensor

from unbraid.clustering.responses import Responses

MAIN_DIRECTIONS = 8
# Whitening is held back by this many mean eigenvalues, divided by the number of prompts.
RIDGE = 150
# A direction with under this share of that ridge would hardly count, and is dropped for speed.
FAINTEST = 0.1
# The value of a constant feature, which lets a head favour a frequent code.
BIAS = 2.0


def all_directions(responses: Responses) -> Responses:
    """Whitened, so that a faint but regular difference counts as much as a loud one."""
    centred = _centred(responses)
    standard = centred / _deviations(responses.weighted(centred))
    variances, directions = _principal(responses.weighted(standard))
    ridge = RIDGE / responses.prompt_count * variances.sum() / standard.shape[1]
    whitening = (directions / (variances + ridge + 1e-12).sqrt())[:, variances > FAINTEST * ridge]
    return responses.with_features(_with_bias(standard @ whitening))


def main_directions(responses: Responses) -> Responses:
    """Only the few directions in which the responses to one prompt differ most.

    Where no two responses are alike, a head that sees every direction can split them anyhow.
    """
    residuals = responses.weighted(responses.residuals())
    deviations = _deviations(residuals)
    variances, directions = _principal(residuals / deviations)
    whitening = (directions / (variances + 1e-3 * variances[0] + 1e-12).sqrt())[:, :MAIN_DIRECTIONS]
    return responses.with_features(_with_bias(_centred(responses) / deviations @ whitening))


def without_structure(responses: Responses, generator: torch.Generator) -> Responses:
    """The null: the same prompt means, with Gaussian residuals of the same covariance."""
    residuals = responses.residuals()
    variances, directions = _principal(responses.weighted(residuals))
    noise = torch.randn(len(residuals), len(variances), generator=generator) * variances.sqrt()
    return responses.with_features(responses.features - residuals + noise @ directions.T)


def _with_bias(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 1), value=BIAS)


def _centred(responses: Responses) -> Tensor:
    return responses.features - responses.prompt_means(responses.features).mean(0)


def _deviations(weighted: Tensor) -> Tensor:
    return weighted.square().sum(0).sqrt().clamp(min=1e-6)


def _principal(weighted: Tensor) -> tuple[Tensor, Tensor]:
    """Variances, largest first, and their directions as columns."""
    variances, directions = torch.linalg.eigh((weighted.T @ weighted).double())
    return variances.flip(0).clamp(min=0).float(), directions.flip(1).float()
