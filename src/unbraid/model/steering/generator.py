"""The generator as users get it: a model proposes responses, and its axes' readers check them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from unbraid.defaults import MOST_DRAWS
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.protocol import FactoredModel
from unbraid.model.steering.checking import Redrawing, accept_all
from unbraid.model.steering.readers import Readers
from unbraid.storage.tables import Row


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int
    draws: int = 1  # the fewest for one response
    most_draws: int = MOST_DRAWS
    temperature: float = 1.0
    greedy: bool = False


@dataclass(frozen=True)
class CheckedGenerator:
    """Without `readers`, every first draw is taken as it is."""

    model: FactoredModel
    responder: Responder
    readers: Readers | None

    def draw(
        self,
        prompts: Sequence[Row],
        z: Tensor,
        asked: Sequence[Mapping[int, int]],
        seeds: Sequence[int],
        how: Sampling,
        strengths: Tensor | None = None,
    ) -> Redrawing:
        """Draw for each prompt under its z, until a response has the values of axes `asked`."""
        requests = [
            Request(prompt["prompt_ids"], seed, how.temperature)
            for prompt, seed in zip(prompts, seeds, strict=True)
        ]
        check = self.readers.check(prompts, z[:, 0].tolist(), asked) if self.readers else accept_all
        redrawing = Redrawing(requests, check, how.draws, how.most_draws)
        generator, condition = self.model.generator, self.model.condition(z, strengths)
        self.responder.respond(
            generator, requests, how.max_new_tokens, how.greedy, condition, redraw=redrawing
        )
        return redrawing
