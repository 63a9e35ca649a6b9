"""The product latent: one value on each of a group's axes, as their readers gave them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.latents.base import Codes, Network, zero_linear
from unbraid.model.latents.categorical import Categorical, pair
from unbraid.model.strategies import Parameters
from unbraid.model.training.objective import Step, Terms
from unbraid.settings.schema import Training

ROUTER_RATE = 0.03
PENALTIES = (1e5, 1e4, 3e3, 1e3, 3e2, 1e2, 1e1)


class Product(Categorical):
    """`codes` has the sizes of each group's axes, and a code numbers a combination of values.

    The conditioner's vector is a sum over the axes. The router is autoregressive over the axes. An
    optional third number in z is a bit mask of the axes that are left open, for the generator to
    decide.
    """

    def __init__(self, base: PreTrainedModel, width: int, settings: Training, codes: Codes) -> None:
        super().__init__(base, width, settings, {g: math.prod(shape) for g, shape in codes.items()})
        self.codes = dict(codes)
        # Groups with fewer axes are padded with axes of one value.
        axes = max(map(len, codes.values()))
        sizes = torch.tensor([[*shape, *[1] * axes][:axes] for shape in codes.values()])
        max_size = int(sizes.max())
        self.values = nn.Buffer(sizes.new_zeros(*self.exists.shape, axes), persistent=False)
        for table, shape in zip(self.values, sizes.tolist(), strict=True):
            table[: math.prod(shape)] = torch.tensor(list(product(*map(range, shape))))
        self.has_value = nn.Buffer(torch.arange(max_size) < sizes[..., None], persistent=False)
        self.router = zero_linear(self.state_width, self.has_value.numel())
        # What a value on one axis adds to the logit of a value on a later one.
        self.dependence = nn.Parameter(torch.zeros(len(codes), axes, max_size, axes, max_size))
        vectors = self._initial_vectors(*self.has_value.shape, width) * self.has_value[..., None]
        # Centred, so that an open axis, which adds no vector, lies between its values.
        means = vectors.sum(2, keepdim=True) / sizes[..., None, None]
        self.embeddings = nn.Parameter(vectors - means)

    def embed(self, z: Tensor) -> Tensor:
        groups, axes = z[:, :1], torch.arange(self.values.shape[2], device=z.device)
        is_fixed = self.has_value[z[:, 0], :, 1:].any(-1)
        if z.shape[1] > 2:
            is_fixed &= (z[:, 2:] >> axes) % 2 == 0
        vectors = self.embeddings[groups, axes, self.values[z[:, 0], z[:, 1]]]
        return (vectors * is_fixed[..., None]).sum(1)

    def terms(self, model: Network, batch: Batch, noise: Tensor, step: Step) -> Terms:
        """Use one pass for each sample, however many combinations there are.

        The router ignores the prompt until it is refitted, which saves a pass over the prompt.
        """
        count = self.values.shape[2]
        is_open = torch.special.ndtr(noise[:, :count]) < step.settings["open_share"]
        bits = (is_open.long() << torch.arange(count, device=noise.device)).sum(1)
        z = torch.stack([batch.groups, batch.codes, bits], 1)
        states, blank = model.predicting_states(batch, z), noise.new_zeros(len(z), self.state_width)
        values = self.values[batch.groups, batch.codes][:, None]
        tilt = step.guide.tilt(batch, is_open) if step.guide else None
        return Terms(
            model.reconstruction(batch, states, step, tilt),
            -self._log_router_at(blank, batch.groups, values)[:, 0],
        )

    def refit_router(
        self, model: Network, examples: Sequence[Example], tokens_per_pass: int
    ) -> None:
        """Fit the router to all prompts, with the L2 penalty that is best on a held-out fifth."""
        prompts = {tuple(e.prompt_ids): replace(e, response_ids=[]) for e in examples}
        number_of = {ids: number for number, ids in enumerate(prompts)}

        @torch.no_grad()
        def read(batch: Batch) -> dict[str, Tensor]:
            return {"states": model.router_input(batch)}

        states = in_batches(read, [*prompts.values()], self.values.device, tokens_per_pass)[
            "states"
        ]
        table = [[number_of[tuple(e.prompt_ids)], e.group, e.code or 0] for e in examples]
        rows, times = torch.tensor(table, device=self.values.device).unique(
            dim=0, return_counts=True
        )
        numbers, groups, codes = rows.T
        states, is_held_out = states.to(self.values.device)[numbers], numbers % 5 == 0
        counts: Tensor = times.float()
        values, mean = self.values[groups, codes][:, None], states.mean(0)
        self._fit_group_reader(states, groups)

        def loss(kept: Tensor) -> Tensor:
            return -self._log_router_at(states - mean, groups, values)[:, 0] @ (counts * kept)

        def fit(penalty: float, kept: Tensor) -> None:
            def objective() -> Tensor:
                l2 = penalty * self.router.weight.square().sum()
                l2 = l2 + 0.1 * self.dependence.square().sum()
                return (loss(kept) + l2) / counts.sum()

            _minimise(objective, [self.router.weight, self.router.bias, self.dependence])

        def held_out_loss(penalty: float) -> float:
            fit(penalty, ~is_held_out)
            return loss(is_held_out).item()

        fit(min(PENALTIES, key=held_out_loss), torch.ones_like(times))
        self.router.bias.data -= self.router.weight.data @ mean

    def _fit_group_reader(self, states: Tensor, groups: Tensor) -> None:
        def loss() -> Tensor:
            penalty = self.group_reader.weight.square().sum() / len(groups)
            return nn.functional.cross_entropy(self.group_reader(states), groups) + penalty

        _minimise(loss, list(self.group_reader.parameters()))

    def heads(self) -> dict[str, tuple[nn.Module | nn.Parameter, float]]:
        heads = super().heads()
        heads["router"] = self.router, ROUTER_RATE
        heads["dependence"] = self.dependence, ROUTER_RATE
        return heads

    def has_collapsed(self, kl: Sequence[float], handover: int) -> bool:
        return False

    def sizes_of(self, index: int) -> list[int]:
        return list(list(self.codes.values())[index])

    def with_open_axes(self, index: int, fixed: Mapping[int, int]) -> Tensor:
        bits = sum(2**axis for axis in range(self.values.shape[2]) if axis not in fixed)
        return torch.tensor([*super().with_open_axes(index, fixed).tolist(), bits])

    def spread(self, prior: Parameters, row: int, count: int, rng: torch.Generator) -> Tensor:
        """Keep taking the combination whose values were used least. The likeliest wins a tie."""
        left = super().spread(prior, row, len(self.centres(prior, rng)), rng)[:, 1].tolist()
        group, order = prior["groups"][row], list[int]()
        values = self.values[group].cpu()
        while left and len(order) < count:
            order.append(min(left, key=lambda code: int((values[order] == values[code]).sum())))
            left.remove(order[-1])
        codes = torch.tensor(order).repeat(count)[:count]
        return pair(group.expand_as(codes), codes)

    def _log_router(self, states: Tensor, groups: Tensor) -> Tensor:
        every = self._log_router_at(states, groups, self.values[groups])
        return every.masked_fill(~self.exists[groups], -torch.inf)

    def _log_router_at(self, states: Tensor, groups: Tensor, values: Tensor) -> Tensor:
        """Compute log r of some combinations of `values`, which is [rows, combinations, axes]."""
        axes, max_size = self.has_value.shape[1:]
        alone = self.router(states).view(-1, *self.has_value.shape)[range(len(states)), groups]
        is_earlier = torch.ones(axes, axes, device=states.device).triu(1)[:, None, :, None]
        chosen = nn.functional.one_hot(values, max_size).float()
        pulls = torch.einsum("rcav,ravbw->rcbw", chosen, self.dependence[groups] * is_earlier)
        logits = (alone[:, None] + pulls).masked_fill(~self.has_value[groups, None], -torch.inf)
        by_axis: Tensor = logits.log_softmax(-1).gather(-1, values[..., None])
        return by_axis.sum((2, 3))


def _minimise(objective: Callable[[], Tensor], weights: Sequence[Tensor]) -> None:
    optimizer = torch.optim.LBFGS(weights, max_iter=60, line_search_fn="strong_wolfe")

    def with_gradient() -> Tensor:
        optimizer.zero_grad()
        (value := objective()).backward()
        return value

    optimizer.step(with_gradient)
