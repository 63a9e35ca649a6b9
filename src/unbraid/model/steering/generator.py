"""The generator as users get it: a model proposes responses, and its axes' readers check them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from unbraid.defaults import MOST_DRAWS, TOKENS_PER_PASS
from unbraid.model.backbone.batches import Example
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.guiding.guided import Guided, Unguided
from unbraid.model.protocol import FactoredModel
from unbraid.model.steering.checking import Check, Redrawing, accept_all
from unbraid.model.steering.readers import Readers
from unbraid.storage.tables import Row

# A hit is forced if the guide makes it this many nats likelier than the exact generator would. The
# head's small errors add up over a long response, so that gets the second allowance for each token.
FORCED_NATS, FORCED_NATS_A_TOKEN = 4, 0.02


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

    @property
    def is_exact(self) -> bool:
        """Whether only the check steers, since the base model proposes without a head."""
        return type(self.model) is Unguided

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
        if isinstance(self.model, Guided) and how.temperature == 1 and not how.greedy:
            check = partial(self._with_forced, check, z, asked)
        redrawing = Redrawing(requests, check, how.draws, how.most_draws)
        generator, condition = self.model.generator, self.model.condition(z, strengths)
        self.responder.respond(
            generator, requests, how.max_new_tokens, how.greedy, condition, redraw=redrawing
        )
        return redrawing

    def _with_forced(
        self,
        check: Check,
        z: Tensor,
        asked: Sequence[Mapping[int, int]],
        requests: Sequence[int],
        responses: Sequence[Row],
    ) -> Sequence[Row]:
        """Mark the hits that only satisfy the reader, such as a question mark after a statement.

        Under the exact generator, every hit's weight would be the router's r(z|x).
        """
        rows, suspects = check(requests, responses), []
        for number, row in zip(requests, rows, strict=True):
            allowed = max(FORCED_NATS, FORCED_NATS_A_TOKEN * len(row["response_ids"]))
            # Since r is at most 1, only these few need the router's pass.
            if asked[number] and row["is_hit"] and row.get("log_weight", 0) < -allowed:
                suspects.append((number, row, allowed))
        if suspects:
            examples = [
                Example(row["prompt_ids"], [], group=int(z[n, 0])) for n, row, _ in suspects
            ]
            routed = self.model.prior(examples, TOKENS_PER_PASS)["chances"].log()
            for (number, row, allowed), own in zip(suspects, routed, strict=True):
                expected = sum(float(own[pair]) for pair in asked[number].items())
                row["is_forced"] = row["log_weight"] < expected - allowed
        return rows
