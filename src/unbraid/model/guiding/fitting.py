"""Fit a guide's head to the base model's samples, and choose each axis's strength."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.guiding import tilting
from unbraid.model.guiding.head import Head, option_of, option_shares
from unbraid.model.guiding.tally import Progress, Tally
from unbraid.progress import track

EPOCHS, BATCH, LEAST_STEPS = 6, 512, 400
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 2e-3, 0.1, 0.3
# TD(lambda)'s lambda: the weight of later outcomes, against the head's own next prediction.
TRACE = 0.5
CANDIDATES_IN_TARGETS = 8
LEAST_COUNT = 5  # a token that occurs this often gets a learned vector of its own
POSITIONS_AT_ONCE = 1024
RESPONSES_AT_ONCE = 128
# The strengths that an axis may get. Beyond the last, the KL rises much faster than control.
STRENGTHS = [0, 0.06, 0.125, 0.25, 0.3, 0.36, 0.43, 0.5, 0.6, 0.75, 1]


@dataclass(frozen=True)
class Responses:
    """Some samples as tensors, with the positions of all responses concatenated."""

    tokens: Tensor  # [positions]
    lengths: Tensor  # [responses]
    features: StepFeatures
    chances: Tensor  # [responses, axes, values]: the readers' labels; 0 if there is none

    def progress(self, tally: Tally, candidates: Tensor) -> Progress:
        lengths = self.lengths.tolist()
        parts = map(tally.along, self.tokens.split(lengths), candidates.split(lengths))
        return Progress(*map(torch.cat, zip(*parts, strict=True)))


def fit_head(
    responses: Responses,
    sizes: Sequence[int],
    is_rate: Sequence[bool],
    embeddings: Tensor,
    seed: int,
) -> Head:
    """Fit a head to predict each response's values from its prefixes.

    `embeddings` is the base model's input embedding table, on the device to fit on.
    """
    torch.manual_seed(seed)
    ids = [each.tolist() for each in responses.tokens.split(responses.lengths.tolist())]
    tally = Tally.fit(ids, responses.chances, is_rate)
    tokens, counts = responses.tokens.unique(return_counts=True)
    states, device = responses.features.states, embeddings.device
    head = Head(tally, sizes, tokens[counts >= LEAST_COUNT], states.shape[1], embeddings.shape[1])
    some = states[:: 1 + len(states) // 10_000].float()
    head.mean.copy_(some.mean(0))
    head.scale.copy_(some.std(0, correction=0) + 1e-3)
    known = responses.chances.sum(2, keepdim=True)
    head.output.bias.data = (responses.chances.sum(0) + 0.5).log().flatten()
    drawn = responses.progress(tally, responses.tokens[:, None])
    likeliest = StepFeatures(
        states, *(e[:, :CANDIDATES_IN_TARGETS] for e in responses.features[1:])
    )
    offered = responses.progress(tally, likeliest.candidates)
    owners = torch.arange(len(ids)).repeat_interleave(responses.lengths)
    batch = max(1, min(BATCH, EPOCHS * len(states) // LEAST_STEPS))
    optimizer = torch.optim.AdamW(
        head.to(device).parameters(), weight_decay=WEIGHT_DECAY, fused=True
    )
    steps = EPOCHS * math.ceil(len(states) / batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1)
    for epoch in track(range(EPOCHS), "fitting the head"):
        targets = responses.chances[owners]
        if epoch:
            targets = _targets(head, responses, likeliest, offered, embeddings) * known[owners]
        # Dropout masks are reused, because drawing one for every position is slower than the step.
        masks = nn.functional.dropout(
            torch.ones(2 * batch, states.shape[1], device=device), DROPOUT
        )
        for some in torch.randperm(len(states)).split(batch):
            inputs = head.standardised(states[some].to(device))
            inputs *= masks[int(torch.randint(batch, ())) :][: len(some)]
            vectors = head.token_vectors(responses.tokens[some, None].to(device), embeddings)
            logits = head(inputs, vectors, _on(device, drawn.at(some)))[:, 0]
            log_chances = logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)  # for speed
            optimizer.zero_grad()
            (-(targets[some].to(device) * log_chances).sum() / batch).backward()
            optimizer.step()
            schedule.step()
    return head.requires_grad_(False)


@torch.no_grad()
def _targets(
    head: Head, responses: Responses, features: StepFeatures, progress: Progress, embeddings: Tensor
) -> Tensor:
    """Compute each token's TD(lambda) return, with a control variate: [positions, axes, values].

    The base model's probabilities are known, so the head's prediction one step ahead is an
    expectation over the candidates. The part of a return that is due to which token was drawn is
    noise, and is subtracted.
    """
    device, expected, at_drawn_token = embeddings.device, [], []
    for start in range(0, len(responses.tokens), POSITIONS_AT_ONCE):
        some = slice(start, start + POSITIONS_AT_ONCE)
        own = features.at(some).to(device)
        chances = head.chances(own, _on(device, progress.at(some)), embeddings)
        expected.append(torch.einsum("po,poav->pav", option_shares(own), chances).cpu())
        option = option_of(responses.tokens[some].to(device), own)
        at_drawn_token.append(chances[range(len(option)), option].cpu())
    ahead, taken = torch.cat(expected), torch.cat(at_drawn_token)
    targets, last = torch.empty_like(ahead), responses.lengths.cumsum(0) - 1
    targets[last] = responses.chances
    for back in range(1, int(responses.lengths.max())):
        following = last[responses.lengths > back] - back + 1
        targets[following - 1] = ahead[following] + TRACE * (targets[following] - taken[following])
    return targets


def _on(device: torch.device, progress: Progress) -> Progress:
    return Progress(*(each.to(device) for each in progress))


def strengths_within(
    most_kl: float, head: Head, responses: Responses, embeddings: Tensor
) -> list[float]:
    """Return, for each axis, the largest strength whose marginal_kl is at most `most_kl`."""
    tried = torch.tensor(STRENGTHS)[:, None].expand(-1, len(head.has_value))
    kls = marginal_kls(head, responses, tried, embeddings).mean(0)
    return [STRENGTHS[max(0, count - 1)] for count in (kls <= most_kl).cumprod(0).sum(0).tolist()]


@torch.no_grad()
def marginal_kls(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    """Estimate marginal_kl without generating, from the base model's own responses.

    `strengths` is [strengths, axes], and the result is [responses, strengths, axes]. An estimate is
    the sum, over a response's positions, of the KL from the base model's next token to the
    mixture's. That has the same mean as log p(y) - log mixture(y), with far less noise.
    """
    return torch.cat([_replay(head, some, strengths, embeddings) for some in _in_parts(responses)])


def _in_parts(responses: Responses) -> Iterator[Responses]:
    start = 0
    for first in range(0, len(responses.lengths), RESPONSES_AT_ONCE):
        some = slice(first, first + RESPONSES_AT_ONCE)
        positions = slice(start, start := start + int(responses.lengths[some].sum()))
        own = responses.tokens[positions], responses.lengths[some], responses.features.at(positions)
        yield Responses(*own, responses.chances[some])


def _replay(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    """Step through some responses as the generators would, and add up the KL of their mixture."""
    device, lengths = embeddings.device, responses.lengths.to(embeddings.device)
    tokens, features = responses.tokens.to(device), responses.features.to(device)
    on_device = Responses(tokens, lengths, features, responses.chances)
    progress = on_device.progress(head.tally, features.candidates)
    starts, dial = lengths.cumsum(0) - lengths, strengths.to(device)[..., None, None]
    kl = torch.zeros(len(lengths), *strengths.shape, device=device)
    for step in range(int(lengths.max())):
        (going,) = torch.where(lengths > step)
        here = features.at(starts[going] + step)
        chances = head.chances(here, progress.at(starts[going] + step), embeddings)
        # The shape is [responses, strengths, axes, values, options].
        chances = chances.movedim(1, -1).contiguous()[:, None]
        shares = option_shares(here)[:, None, None, None]
        if step == 0:
            router = (shares * chances).sum(-1, keepdim=True)
            belief = router.repeat(1, len(strengths), 1, 1, 1)
        weights = tilting.weights(chances, shares, belief[going], router[going], dial)
        mixture = (belief[going] * weights).sum(-2, keepdim=True)
        kl[going] -= (shares * mixture.log()).sum((-2, -1))
        option = option_of(tokens[starts[going] + step], here)
        belief[going] = tilting.updated(belief[going], weights, option)
    return kl.cpu()
