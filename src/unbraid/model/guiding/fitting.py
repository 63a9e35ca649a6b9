"""Fit a head to the base model's own samples, and the values that the readers gave them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unbraid.model.backbone.outlooks import Outlook
from unbraid.model.guiding.head import Head, option_of, option_shares
from unbraid.model.guiding.tally import Progress, Tally
from unbraid.progress import track

EPOCHS, BATCH, LEAST_STEPS = 6, 512, 400
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 2e-3, 0.1, 0.3
# A token's target is this share of what came after it, and else the head's own view one step on.
TRACE = 0.5
CANDIDATES_IN_TARGETS = 8
LEAST_COUNT = 5  # of a token, for a vector of its own
POSITIONS_AT_ONCE = 1024


@dataclass(frozen=True)
class Responses:
    """Some samples, with their positions one after another."""

    tokens: Tensor  # [positions]
    lengths: Tensor  # [responses]
    outlook: Outlook
    chances: Tensor  # [responses, axes, values], by the readers; zero where there is no value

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
    """`embeddings` is the base model's table. The head is fitted on that table's device."""
    torch.manual_seed(seed)
    ids = [each.tolist() for each in responses.tokens.split(responses.lengths.tolist())]
    tally = Tally.fit(ids, responses.chances, is_rate)
    tokens, counts = responses.tokens.unique(return_counts=True)
    states, device = responses.outlook.states, embeddings.device
    head = Head(tally, sizes, tokens[counts >= LEAST_COUNT], states.shape[1], embeddings.shape[1])
    some = states[:: 1 + len(states) // 10_000].float()
    head.mean.copy_(some.mean(0))
    head.scale.copy_(some.std(0, correction=0) + 1e-3)
    known = responses.chances.sum(2, keepdim=True)
    head.output.bias.data = (responses.chances.sum(0) + 0.5).log().flatten()
    drawn = responses.progress(tally, responses.tokens[:, None])
    likeliest = Outlook(states, *(e[:, :CANDIDATES_IN_TARGETS] for e in responses.outlook[1:]))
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
        # Drawing a new mask for every position would take longer than the step.
        masks = nn.functional.dropout(
            torch.ones(2 * batch, states.shape[1], device=device), DROPOUT
        )
        for some in torch.randperm(len(states)).split(batch):
            inputs = head.standardised(states[some].to(device))
            inputs *= masks[int(torch.randint(batch, ())) :][: len(some)]
            vectors = head.token_vectors(responses.tokens[some, None].to(device), embeddings)
            logits = head(inputs, vectors, _on(device, drawn.at(some)))[:, 0]
            log_chances = logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)
            optimizer.zero_grad()
            (-(targets[some].to(device) * log_chances).sum() / batch).backward()
            optimizer.step()
            schedule.step()
    return head.requires_grad_(False)


@torch.no_grad()
def _targets(
    head: Head, responses: Responses, outlook: Outlook, progress: Progress, embeddings: Tensor
) -> Tensor:
    """Each token's target: the returns of TD(lambda), with the luck of later draws taken out.

    The base model's probabilities are known, so the head's view one step on is a sum over the
    candidates, not one draw. What the later draws moved that view by is noise, and is subtracted.
    """
    device, expected, luck = embeddings.device, [], []
    for start in range(0, len(responses.tokens), POSITIONS_AT_ONCE):
        some = slice(start, start + POSITIONS_AT_ONCE)
        own = outlook.at(some).to(device)
        chances = head.chances(own, _on(device, progress.at(some)), embeddings)
        expected.append(torch.einsum("po,poav->pav", option_shares(own), chances).cpu())
        option = option_of(responses.tokens[some].to(device), own)
        luck.append(chances[range(len(option)), option].cpu())
    ahead, taken = torch.cat(expected), torch.cat(luck)
    targets, last = torch.empty_like(ahead), responses.lengths.cumsum(0) - 1
    targets[last] = responses.chances
    for back in range(1, int(responses.lengths.max())):
        following = last[responses.lengths > back] - back + 1
        targets[following - 1] = ahead[following] + TRACE * (targets[following] - taken[following])
    return targets


def _on(device: torch.device, progress: Progress) -> Progress:
    return Progress(*(each.to(device) for each in progress))
