"""The categorical latent: a few codes for each group, so that sums over z are exact."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import UNKNOWN_GROUP, Batch
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.drawing import pick
from unbraid.model.latents.base import Codes, zero_linear
from unbraid.model.latents.coded import CodedLatent, pair
from unbraid.model.latents.strategies import Parameters
from unbraid.model.training.objective import Step, Terms, best_posterior, reconstruction
from unbraid.settings.schema import Training

if TYPE_CHECKING:
    from unbraid.model.factorization import Factorization

# A code that the router gives less than this on a prompt is not worth a pass in training.
NEGLIGIBLE_SHARE = 1e-3


class Categorical(CodedLatent):
    """Each code has a vector of its own."""

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        max_codes = self.exists.shape[1]
        self.router = zero_linear(self.state_width, len(codes) * max_codes)
        self.group_reader = zero_linear(self.state_width, len(codes))
        self.embeddings = nn.Parameter(self._initial_vectors(len(codes), max_codes, width))

    def embed(self, z: Tensor) -> Tensor:
        return self.embeddings[z[..., 0], z[..., 1]]

    def prior(self, model: Factorization, batch: Batch) -> Parameters:
        states = model.router_input(batch)
        inferred = self.group_reader(states).argmax(1)
        groups = torch.where(batch.groups == UNKNOWN_GROUP, inferred, batch.groups)
        return {"groups": groups, "logits": self._log_router(states, groups)}

    def posterior(self, model: Factorization, batch: Batch) -> Parameters:
        prior = self.prior(model, batch)
        losses = self.losses_by_code(model, replace(batch, groups=prior["groups"]))
        return prior | {"logits": prior["logits"] - losses.sum(-1).T}

    def losses_by_code(
        self, model: Factorization, batch: Batch, wanted: Tensor | None = None
    ) -> Tensor:
        """Compute -log g under each code, as [codes, rows, positions].

        It is 0 outside `wanted`, a mask of [rows, codes] that by default has all of a row's codes.
        """
        wanted = self.exists[batch.groups] if wanted is None else wanted
        losses = batch.surprisal.new_zeros(self.exists.shape[1], *batch.ids.shape)
        rows, codes = torch.where(wanted)
        pairs = batch.select(rows)
        losses[codes, rows] = model.token_losses(pairs, pair(pairs.groups, codes))
        return losses

    def terms(self, model: Factorization, batch: Batch, noise: Tensor, step: Step) -> Terms:
        if step.follows_assignments:
            prompts, states = model.both_roles(batch, pair(batch.groups, batch.codes))
            log_router = self._log_router(prompts, batch.groups)
            q = torch.eye(log_router.shape[1], device=model.device)[batch.codes]
        else:
            prompts = model.router_input(batch)
            log_router = self._log_router(prompts, batch.groups)
            q = self._best_posterior(model, batch, log_router, step)
            z = pair(batch.groups, pick(q, torch.special.ndtr(noise[:, 0].double())))
            states = model.predicting_states(batch, z)
        # So that a stored model can tell a prompt's group. It never moves the adapter.
        group_logits = self.group_reader(prompts.detach())
        return Terms(
            model.reconstruction(batch, states, step),
            categorical_kl(q, log_router),
            step.beta * nn.functional.cross_entropy(group_logits, batch.groups, reduction="none"),
        )

    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        rate = self.settings["latent_learning_rate"]
        return {
            "latent": (self.embeddings, rate),
            "router": (self.router, self.settings["router_learning_rate"]),
            "group_reader": (self.group_reader, rate),
        }

    def switch_off_if_constant(self) -> bool:
        if is_constant := self.exists.shape[1] == 1:
            self.embeddings.data.zero_()
        return is_constant

    def has_collapsed(self, kl: Sequence[float], handover: int) -> bool:
        """Whether z ended with under half the information that the assignments gave it."""
        return fmean(kl[-20:]) < fmean(kl[:handover][-20:]) / 2

    def score(
        self, model: Factorization, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """The posterior is exact, by Bayes' rule, after each token. So is the marginal."""
        log_router, losses = self.prior(model, batch)["logits"], self.losses_by_code(model, batch)
        log_generator = -losses.sum(-1).T
        so_far = batch.from_response(losses, longest).cumsum(-1).permute(2, 1, 0)
        posterior = (log_router + log_generator).softmax(1)
        return {
            "code": pick(posterior, torch.rand(len(posterior), generator=rng)),
            "kl": categorical_kl(posterior, log_router),
            "kl_so_far": categorical_kl((log_router - so_far).softmax(-1), log_router).T,
            "router": log_router.exp(),
            "log_generator": (posterior * log_generator).sum(1),
            "log_marginal": (log_router + log_generator).logsumexp(1),
        }

    def _initial_vectors(self, *shape: int) -> Tensor:
        conditioner = resolve_name(CONDITIONERS[self.settings["conditioner"]])
        return float(conditioner.starting_deviation) * torch.randn(*shape)

    def _log_router(self, states: Tensor, groups: Tensor) -> Tensor:
        logits: Tensor = self.router(states).view(-1, *self.exists.shape)
        of_group = logits[range(len(states)), groups]
        return of_group.masked_fill(~self.exists[groups], -torch.inf).log_softmax(1)

    @torch.no_grad()
    def _best_posterior(
        self, model: Factorization, batch: Batch, log_router: Tensor, step: Step
    ) -> Tensor:
        is_likely = log_router > math.log(NEGLIGIBLE_SHARE)
        losses = self.losses_by_code(model, batch, is_likely)
        by_code = reconstruction(losses, batch, step.scale, step.settings).T
        beta = 0.0 if step.settings["hard_posterior"] else step.beta
        return best_posterior(by_code, log_router.masked_fill(~is_likely, -torch.inf), beta)


def categorical_kl(q: Tensor, log_router: Tensor) -> Tensor:
    return (torch.xlogy(q, q) - q * log_router.masked_fill(q == 0, 0)).sum(-1)
