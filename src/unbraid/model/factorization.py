"""A trained factorization: a frozen base model, a LoRA adapter, a latent and a conditioner."""

from collections.abc import Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import PreTrainedModel

from unbraid.errors import UserError
from unbraid.model.backbone import passes
from unbraid.model.backbone.adapters import unwrap, with_adapter
from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.backbone.logits import in_chunks, log_probs_from, surprisal_of, token_losses
from unbraid.model.backbone.precision import in_float32
from unbraid.model.conditioning.base import Condition, Conditioner
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.latents.base import Codes, Latent
from unbraid.model.latents.registry import LATENTS
from unbraid.model.strategies import AxisStrategy, Parameters, rows_of
from unbraid.model.training.guidance import Tilt
from unbraid.model.training.objective import Step, reconstruction
from unbraid.settings.schema import Training


class Factorization(nn.Module):
    """A `FactoredModel` whose one adapter serves both the generator and the router."""

    def __init__(self, base: PreTrainedModel, settings: Training, codes: Codes) -> None:
        super().__init__()
        self.base, self.settings, self.adapter_rank = base, settings, settings["lora_rank"]
        self.generator = with_adapter(base, settings["lora_rank"], settings["lora_alpha"])
        conditioner = resolve_name(CONDITIONERS[settings["conditioner"]])
        self.conditioner: Conditioner = conditioner(unwrap(self.generator))
        latent = resolve_name(LATENTS[settings["latent"]].path)
        self.latent: Latent = latent(base, self.conditioner.width, settings, codes)
        self.to(base.device).eval()

    @property
    def device(self) -> torch.device:
        return self.base.device

    def adapters(self) -> dict[str, PeftModel]:
        return {"generator": self.generator} | self.latent.adapters()

    def learned(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}

    def heads(self) -> dict[str, tuple[nn.Parameter, float]]:
        """Return each weight outside the adapters with its learning rate, by its stored name."""
        rate = self.settings["latent_learning_rate"]
        found = {name: (weight, rate) for name, weight in self.conditioner.named_parameters()}
        for name, (head, rate) in self.latent.heads().items():
            weights = head.named_parameters(name) if isinstance(head, nn.Module) else [(name, head)]
            found |= {key: (weight, rate) for key, weight in weights}
        return found

    def condition(self, z: Tensor, strengths: Tensor | None = None) -> Condition:
        if strengths is not None:
            raise UserError("Only the variant `guided` has `strength`. This model has an adapter.")
        return Condition(self.conditioner, self.latent.embed(z.to(self.device)))

    def strength_of(self, index: int, axis: int) -> float | None:
        return None

    def prior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        return in_batches(partial(self.latent.prior, self), examples, self.device, tokens_per_pass)

    def posterior(self, examples: Sequence[Example], tokens_per_pass: int) -> Parameters:
        compute = partial(self.latent.posterior, self)
        return in_batches(compute, examples, self.device, tokens_per_pass)

    @torch.no_grad()
    def choose(
        self,
        examples: Sequence[Example],
        strategies: Sequence[Any],
        group: str | None,
        rng: torch.Generator,
        tokens_per_pass: int,
    ) -> Tensor:
        """Return a z for each prompt. The router draws whatever its strategy leaves open."""
        latent, prior = self.latent, self.prior(examples, tokens_per_pass)
        if all(strategy is None for strategy in strategies):
            return latent.draw(prior, range(len(examples)), rng)
        chosen = []
        for row, strategy in zip(rows_of(prior), strategies, strict=True):
            if isinstance(strategy, Mapping | None):
                given = latent.conditioned(row, strategy) if strategy else row
                chosen.append(latent.draw(given, [0], rng))
            else:
                chosen.append(latent.of_strategy(row, strategy, group))
        return torch.cat(chosen)

    def spread(
        self, prior: Parameters, held: AxisStrategy, count: int, rng: torch.Generator
    ) -> Tensor:
        return self.latent.spread(
            self.latent.conditioned(prior, held) if held else prior, 0, count, rng
        )

    def router_input(self, batch: Batch) -> Tensor:
        """Compute the normalised state at each prompt's last token, without z."""
        return passes.normalised(passes.prompt_states(unwrap(self.generator), batch))

    def predicting_states(self, batch: Batch, z: Tensor) -> Tensor:
        """Compute the generator's state before each response token."""
        return passes.predicting_states(unwrap(self.generator), batch, self.condition(z))

    def router_input_and_states(self, batch: Batch, z: Tensor) -> tuple[Tensor, Tensor]:
        """Compute `router_input` and `predicting_states`, in one pass if possible."""
        model, condition = unwrap(self.generator), self.condition(z)
        prompts, rest = passes.prompt_and_predicting_states(model, batch, condition)
        return passes.normalised(prompts), rest

    def token_losses(self, batch: Batch, z: Tensor) -> Tensor:
        """Compute -log g(y_t | x, z, y_<t) in float32: [rows, positions]. Not for gradients."""
        with in_float32(self.generator):
            return token_losses(unwrap(self.generator), batch, self.condition(z))

    def reconstruction(
        self, batch: Batch, states: Tensor, step: Step, tilt: Tilt | None = None
    ) -> Tensor:
        """Compute the loss R of each row, from the generator's `predicting_states`."""
        trust, targets = step.settings["trust_base_above"], batch.targets
        with torch.no_grad():
            base_states = passes.predicting_states(self.base, batch) if trust < 1 or tilt else None

        def measure(log_probs: Tensor, some: slice) -> list[Tensor]:
            sampled = surprisal_of(log_probs, targets[some])
            if base_states is None:
                return [sampled]
            # softmax is used because exp is slow for tiny results.
            base = log_probs_from(self.base, base_states[some]).softmax(1)
            if tilt:
                guided = -(tilt(base, some) * log_probs).sum(1)
                return [sampled.lerp(guided, step.settings["guided_share"])]
            # Where the base model is nearly certain, a sampled token adds noise and no strategy, so
            # the target is the base model's distribution.
            return [torch.where(base.amax(1) > trust, -(base * log_probs).sum(1), sampled)]

        (losses,) = in_chunks(unwrap(self.generator), states, measure)
        return reconstruction(batch.at_response(losses), batch, step.scale, step.settings)
