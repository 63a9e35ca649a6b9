"""The categorical latent: a few codes for each group, so that sums over z are exact."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, distributions, nn
from transformers import PreTrainedModel

from unbraid.axes.strategies import NamedAxis, axis_index, by_names, fixed_values
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Batch
from unbraid.model.backbone.logits import pick
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.latents.base import Codes, Latent, Network, zero_linear
from unbraid.model.strategies import Parameters
from unbraid.model.training.objective import Step, Terms, best_posterior, reconstruction
from unbraid.settings.axis_names import FLAT_AXIS
from unbraid.settings.schema import Training
from unbraid.storage.tables import Row

# A code counts as used if the router gives it this mean probability, or a fifth of an even share if
# that is less.
MIN_SHARE_IN_USE = 0.01
# Training skips the pass for a code to which the router gives less than this on the prompt.
NEGLIGIBLE_SHARE = 1e-3


class Categorical(Latent):
    """A z is a pair of integers: a group's index, and a code that has its own learned vector."""

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, codes)
        self.codes = dict(codes)
        self.names = {group: [None] * count for group, count in codes.items()}
        counts = torch.tensor(list(codes.values()))
        numbers = torch.arange(int(counts.max()))
        # Whether a group has a code, [groups, codes], and a code's values, [groups, codes, axes].
        self.exists = nn.Buffer(numbers < counts[:, None], persistent=False)
        self.values = nn.Buffer(numbers.expand(len(codes), -1)[..., None], persistent=False)
        self._axes: dict[str, list[NamedAxis]] = {}
        self._flat_axis: dict[str, int] = {}  # by group, the number of the axis `code`
        self.best = {}
        self.router = zero_linear(self.state_width, self.exists.numel())
        self.group_reader = zero_linear(self.state_width, len(codes))
        self.embeddings = nn.Parameter(self._initial_vectors(*self.exists.shape, width))

    def distribution(self, parameters: Parameters) -> distributions.Distribution:
        return distributions.Categorical(logits=parameters["logits"])

    def columns(self, z: Tensor) -> Row:
        return {"code": int(z[1])}

    def read_manifest(self, manifest: Row) -> None:
        self.names = self.names | manifest.get("names", {})
        self._axes, self.best = manifest.get("axes", {}), manifest.get("best", {})
        self._flat_axis = manifest.get("flat_axis", {})

    def draw(self, prior: Parameters, rows: Sequence[int], rng: torch.Generator) -> Tensor:
        codes = pick(prior["logits"][list(rows)].exp(), torch.rand(len(rows), generator=rng))
        return pair(prior["groups"][list(rows)], codes)

    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Take the codes in use in turn, the likeliest first, and start again when they run out."""
        in_use = self.centres(prior, rng)
        ranked = prior["logits"][row, in_use[:, 1]].exp().argsort(descending=True)
        return in_use[ranked.repeat(count)[:count]]

    def centres(self, prior: Parameters, rng: torch.Generator) -> Tensor:
        shares = prior["logits"].exp().mean(0)
        (codes,) = torch.where(shares >= min(MIN_SHARE_IN_USE, 0.2 / len(shares)))
        return pair(prior["groups"][0].expand_as(codes), codes)

    def of_strategy(self, prior: Parameters, strategy: Any, group: str | None) -> Tensor:
        return pair(prior["groups"], self.code_of(strategy, int(prior["groups"])))

    def describe(self, z: Tensor) -> Any:
        index, code = z[:2].tolist()
        if (name := list(self.codes)[index]) not in self._axes:
            return self.names[name][code] or code
        return by_names(self.values_of(z), self._axes[name])

    def axes_of(self, index: int) -> list[NamedAxis]:
        name, sizes = list(self.codes)[index], self.sizes_of(index)
        if name in self._axes:
            return self._axes[name]
        if len(sizes) == 1:
            number = self._flat_axis.get(name, 0)
            return [NamedAxis(number=number, name=FLAT_AXIS, values=self.names[name])]
        return [
            NamedAxis(number=number, name=f"axis {number}", values=[None] * size)
            for number, size in enumerate(sizes)
        ]

    def sizes_of(self, index: int) -> list[int]:
        return [int(self.exists[index].sum())]

    def values_of(self, z: Tensor) -> dict[int, int]:
        index, code = z[:2].tolist()
        return dict(enumerate(self.values[index, code, : len(self.axes_of(index))].tolist()))

    def agrees(self, index: int, fixed: Mapping[int, int]) -> Tensor:
        """Return, for each of a group's codes, whether it has the `fixed` values of axes."""
        wanted = self.values.new_tensor(list(fixed.values()))
        return ((self.values[index][:, list(fixed)] == wanted).all(1) & self.exists[index]).cpu()

    def export_points(
        self, group: str, strategies: Sequence[Any] | None
    ) -> list[tuple[Any, Tensor]]:
        index = self.group_index(group)
        axes, points = self.axes_of(index), []
        every_value = [{axis["number"]: v} for axis in axes for v in range(len(axis["values"]))]
        for strategy in strategies or every_value or [0]:
            fixed = fixed_values(strategy, axes) if isinstance(strategy, Mapping) else None
            if fixed is not None and group in self._axes:
                points.append((by_names(fixed, axes), self.with_open_axes(index, fixed)))
            else:
                code = strategy if fixed is None else fixed.get(0)  # flat codes are one axis
                z = torch.tensor([index, self.code_of(code, index)])
                points.append((self.describe(z), z))
        return points

    def with_open_axes(self, index: int, fixed: Mapping[int, int]) -> Tensor:
        """Make a z that has these values, and leaves any other axes to the generator."""
        return torch.tensor([index, int(self.agrees(index, fixed).int().argmax())])

    def conditioned(self, prior: Parameters, strategy: Mapping[Any, Any]) -> Parameters:
        indices = prior["groups"].tolist()
        agrees = {p: self.agrees(p, fixed_values(strategy, self.axes_of(p))) for p in set(indices)}
        logits = prior["logits"].masked_fill(~torch.stack([agrees[p] for p in indices]), -torch.inf)
        return prior | {"logits": logits.log_softmax(1)}

    def marginal(self, parameters: Parameters, axis: Any) -> distributions.Distribution:
        indices = parameters["groups"].tolist()
        values = [self.values[p, :, axis_index(axis, self.axes_of(p))].cpu() for p in indices]
        by_value = nn.functional.one_hot(torch.stack(values)).float()
        shares = parameters["logits"].softmax(1)[:, None] @ by_value
        return distributions.Categorical(probs=shares[:, 0])

    def embed(self, z: Tensor) -> Tensor:
        return self.embeddings[z[..., 0], z[..., 1]]

    def prior(self, model: Network, batch: Batch) -> Parameters:
        states = model.router_input(batch)
        inferred = self.group_reader(states).argmax(1)
        groups = torch.where(batch.groups == UNKNOWN_GROUP, inferred, batch.groups)
        return {"groups": groups, "logits": self._log_router(states, groups)}

    def posterior(self, model: Network, batch: Batch) -> Parameters:
        prior = self.prior(model, batch)
        losses = self.losses_by_code(model, replace(batch, groups=prior["groups"]))
        return prior | {"logits": prior["logits"] - losses.sum(-1).T}

    def losses_by_code(self, model: Network, batch: Batch, wanted: Tensor | None = None) -> Tensor:
        """Compute -log g under each code, as [codes, rows, positions].

        It is 0 outside `wanted`, a mask of [rows, codes] that by default has all of a row's codes.
        """
        wanted = self.exists[batch.groups] if wanted is None else wanted
        losses = batch.surprisal.new_zeros(self.exists.shape[1], *batch.ids.shape)
        rows, codes = torch.where(wanted)
        pairs = batch.select(rows)
        losses[codes, rows] = model.token_losses(pairs, pair(pairs.groups, codes))
        return losses

    def terms(self, model: Network, batch: Batch, noise: Tensor, step: Step) -> Terms:
        if step.follows_assignments:
            prompts, states = model.router_input_and_states(batch, pair(batch.groups, batch.codes))
            log_router = self._log_router(prompts, batch.groups)
            q = torch.eye(log_router.shape[1], device=batch.ids.device)[batch.codes]
        else:
            prompts = model.router_input(batch)
            log_router = self._log_router(prompts, batch.groups)
            q = self._best_posterior(model, batch, log_router, step)
            z = pair(batch.groups, pick(q, torch.special.ndtr(noise[:, 0].double())))
            states = model.predicting_states(batch, z)
        # This lets a stored model infer a prompt's group. No gradient reaches the adapter from it.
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
        """Tell whether z ended with under half of the information that the assignments gave it."""
        return fmean(kl[-20:]) < fmean(kl[:handover][-20:]) / 2

    def score(
        self, model: Network, batch: Batch, draws: int, longest: int, rng: torch.Generator
    ) -> dict[str, Tensor]:
        """Score exactly, by Bayes' rule: the posterior after each token, and the marginal."""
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
        self, model: Network, batch: Batch, log_router: Tensor, step: Step
    ) -> Tensor:
        is_likely = log_router > math.log(NEGLIGIBLE_SHARE)
        losses = self.losses_by_code(model, batch, is_likely)
        by_code = reconstruction(losses, batch, step.scale, step.settings).T
        beta = 0.0 if step.settings["hard_posterior"] else step.beta
        return best_posterior(by_code, log_router.masked_fill(~is_likely, -torch.inf), beta)


def categorical_kl(q: Tensor, log_router: Tensor) -> Tensor:
    return (torch.xlogy(q, q) - q * log_router.masked_fill(q == 0, 0)).sum(-1)


def pair(groups: Tensor, codes: Tensor | int) -> Tensor:
    """Make each row's z from its group's index and its code."""
    return torch.stack([groups, torch.zeros_like(groups) + codes], dim=-1)
