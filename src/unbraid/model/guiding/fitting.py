"""Fit a guide's head to the base model's samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.guiding.head import HIDDEN, Head, option_of, option_shares, with_history
from unbraid.model.guiding.tally import Progress, Tally
from unbraid.model.guiding.tally_fitting import fit_tally
from unbraid.progress import track

EPOCHS, BATCH, LEAST_STEPS = 6, 512, 400
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 2e-3, 0.1, 0.1
# TD(lambda)'s lambda: the weight of later outcomes, against the head's own next prediction.
TRACE = 0.5
CANDIDATES_IN_TARGETS = 8
LEAST_COUNT = 5  # a token that occurs this often gets a learned vector of its own
POSITIONS_AT_ONCE = 1024
# The logits and their running means are whitened to this many principal components, which are
# found from this many positions.
COMPONENTS, WHITENING_POSITIONS = (384, 128), 30_000
# Whitening magnifies no component that varies less than this. Engines round logits differently, and
# in bfloat16 by about a tenth of it.
LEAST_SPREAD = 0.5


@dataclass(frozen=True)
class Responses:
    """Some samples, with the features of all their kept positions concatenated."""

    tokens: Sequence[Tensor]  # each response's own
    positions: Sequence[Tensor]  # for each response, the indices of the tokens that have features
    features: StepFeatures
    chances: Tensor  # [responses, axes, values]: the readers' labels; 0 if there is none
    times: Tensor | None = None  # [responses]: how often each was sampled, if not once

    @property
    def counts(self) -> Tensor:
        """The number of kept positions of each response."""
        return torch.tensor(list(map(len, self.positions)))

    @property
    def drawn(self) -> Tensor:
        """The token that was drawn at each kept position."""
        return torch.cat([e[at] for e, at in zip(self.tokens, self.positions, strict=True)]).long()

    def progress(self, tally: Tally, candidates: Tensor) -> Progress:
        device, own = tally.keys.device, candidates.split(self.counts.tolist())
        parts = (
            tally.along(*(each.to(device) for each in response))
            for response in zip(self.tokens, self.positions, own, strict=True)
        )
        return Progress(*map(torch.cat, zip(*parts, strict=True)))


class TokenVectors(nn.Module):
    """Learns each token's vector from its input embedding. The `common` ones also get their own."""

    def __init__(self, common: Tensor, width: int) -> None:
        super().__init__()
        self.tokens = nn.Buffer(common)
        self.of_embedding = nn.Linear(width, HIDDEN, bias=False)
        self.of_token = nn.Parameter(torch.zeros(len(common) + 1, HIDDEN))

    def forward(self, tokens: Tensor, embeddings: Tensor) -> Tensor:
        looked_up = nn.functional.layer_norm(embeddings[tokens].float(), embeddings.shape[1:])
        known = nn.functional.pad(self.tokens, (0, 1), value=-1)
        indices = torch.searchsorted(self.tokens, tokens)
        own = nn.functional.embedding(indices, self.of_token) * (known[indices] == tokens)[:, None]
        vectors: Tensor = self.of_embedding(looked_up) + own
        return vectors

    @torch.no_grad()
    def table(self, embeddings: Tensor) -> Tensor:
        every = torch.arange(len(embeddings), device=embeddings.device)
        return torch.cat([self(some, embeddings) for some in every.split(POSITIONS_AT_ONCE)])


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
    tally = fit_tally(responses.tokens, responses.chances, is_rate)
    device, (raw, candidates, log_probs) = embeddings.device, responses.features
    by_response = list(zip(raw.split(responses.counts.tolist()), responses.positions, strict=True))
    some = by_response[:: 1 + len(raw) // WHITENING_POSITIONS]
    halves = torch.cat([with_history(*each) for each in some]).chunk(2, 1)
    means, projections = zip(*map(_whitening, halves, COMPONENTS), strict=True)
    mean, projection = torch.cat(means), torch.block_diag(*projections)
    states = raw.new_empty(len(raw), projection.shape[1])
    for whitened, own in zip(states.split(responses.counts.tolist()), by_response, strict=True):
        centred = (with_history(*own) - mean).chunk(2, 1)
        whitened.copy_(torch.cat(list(map(torch.matmul, centred, projections)), 1))
    likeliest = (each[:, :CANDIDATES_IN_TARGETS] for each in (candidates, log_probs))
    responses = replace(responses, features=StepFeatures(states, *likeliest))
    tokens, counts = responses.drawn.unique(return_counts=True)
    vectors = TokenVectors(tokens[counts >= LEAST_COUNT], embeddings.shape[1]).to(device)
    head = Head(tally, sizes, vectors.table(embeddings), states.shape[1])
    head.output.bias.data = (responses.chances.sum(0) + 0.5).log().flatten()
    _train(
        head, vectors, responses, embeddings, responses.progress(tally, responses.drawn[:, None])
    )
    # The whitening is linear, so it folds into the first layer.
    head.of_state.weight.data = head.of_state.weight.data @ projection.T.to(device)
    head.of_state.bias.data -= head.of_state.weight.data @ mean.to(device)
    return head.requires_grad_(False)


def _whitening(states: Tensor, components: int) -> tuple[Tensor, Tensor]:
    """Return the states' mean, and the projection that whitens them.

    Logits are so correlated that a head learns little from them as they are. The components are
    rotated at random, so that dropout removes a little of each and none altogether.
    """
    mean = states.mean(0)
    variances, directions = torch.linalg.eigh(states.T.cov(correction=0).double())
    scaled = (directions / (variances.clamp(min=0) + LEAST_SPREAD**2).sqrt())[:, -components:]
    rotation = nn.init.orthogonal_(torch.empty(scaled.shape[1], scaled.shape[1]))
    return mean, scaled.float() @ rotation


def _train(
    head: Head, vectors: TokenVectors, responses: Responses, embeddings: Tensor, drawn: Progress
) -> None:
    """Minimise the cross-entropy with the targets. `drawn` is the tally at the tokens drawn."""
    device, states, tokens = embeddings.device, responses.features.states, responses.drawn
    offered = responses.progress(head.tally, responses.features.candidates)
    owners = torch.arange(len(responses.tokens)).repeat_interleave(responses.counts)
    weights = responses.chances.sum(2, keepdim=True)
    if responses.times is not None:
        weights *= (responses.times / responses.times.mean())[:, None, None]
    batch = max(1, min(BATCH, EPOCHS * len(states) // LEAST_STEPS))
    learned = [*head.to(device).parameters(), *vectors.parameters()]
    optimizer = torch.optim.AdamW(learned, weight_decay=WEIGHT_DECAY, fused=True)
    steps = EPOCHS * math.ceil(len(states) / batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1)
    for epoch in track(range(EPOCHS), "fitting the head"):
        targets = _targets(head, responses, offered) if epoch else responses.chances[owners]
        targets *= weights[owners]
        # Dropout masks are reused, because drawing one for every position is slower than the step.
        ones = torch.ones(2 * batch, states.shape[1], device=device)
        masks = nn.functional.dropout(ones, DROPOUT)
        for some in torch.randperm(len(states)).split(batch):
            inputs = states[some].to(device) * masks[int(torch.randint(batch, ())) :][: len(some)]
            own = vectors(tokens[some].to(device), embeddings)[:, None]
            logits = head(inputs, own, _on(device, drawn.at(some)))[:, 0]
            log_chances = logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)  # for speed
            optimizer.zero_grad()
            (-(targets[some].to(device) * log_chances).sum() / batch).backward()
            optimizer.step()
            schedule.step()
        head.token_vectors.copy_(vectors.table(embeddings))


@torch.no_grad()
def _targets(head: Head, responses: Responses, progress: Progress) -> Tensor:
    """Compute each position's TD(lambda) return, with a control variate: [positions, axes, values].

    The base model's probabilities are known, so the head's prediction at the next kept position is
    an expectation over the candidates. The part of a return that is due to which token was drawn is
    noise, and is subtracted.
    """
    device, tokens, counts = head.token_vectors.device, responses.drawn, responses.counts
    ahead, taken, targets = (torch.empty(len(tokens), *head.has_value.shape) for _ in range(3))
    for start in range(0, len(tokens), POSITIONS_AT_ONCE):
        some = slice(start, start + POSITIONS_AT_ONCE)
        own = responses.features.at(some).to(device)
        chances = head.chances(own, _on(device, progress.at(some)))
        ahead[some] = torch.einsum("po,poav->pav", option_shares(own), chances)
        option = option_of(tokens[some].to(device), own.candidates)
        taken[some] = chances[range(len(option)), option]
    last = counts.cumsum(0) - 1
    targets[last] = responses.chances
    for back in range(1, int(counts.max())):
        following = last[counts > back] - back + 1
        targets[following - 1] = ahead[following] + TRACE * (targets[following] - taken[following])
    return targets


def _on(device: torch.device, progress: Progress) -> Progress:
    return Progress(*(each.to(device) for each in progress))
