"""Fit a head to the base model's own samples, and the values that the readers gave them."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.errors import UserError
from unbraid.model.backbone.step_features import Outlook
from unbraid.model.folders.base_folders import identity
from unbraid.model.guiding import tilting
from unbraid.model.guiding.feature_cache import KeptOutlooks
from unbraid.model.guiding.head import Head, option_of, option_shares
from unbraid.model.guiding.tally import Progress, Tally
from unbraid.progress import track
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row, among, read_rows

EPOCHS, BATCH, LEAST_STEPS = 6, 512, 400
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 2e-3, 0.1, 0.3
# A token's target is this share of what came after it, and else the head's own view one step on.
TRACE = 0.5
CANDIDATES_IN_TARGETS = 8
LEAST_COUNT = 5  # of a token, for a vector of its own
POSITIONS_AT_ONCE = 1024
RESPONSES_AT_ONCE = 128
# Those that an axis may get. Beyond the last, the KL rises much faster than the control.
STRENGTHS = [0, 0.06, 0.125, 0.25, 0.3, 0.36, 0.43, 0.5, 0.6, 0.75, 1]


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
            log_chances = logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)  # for speed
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


def strengths_within(
    most_kl: float, head: Head, responses: Responses, embeddings: Tensor
) -> list[float]:
    """For each axis, the most strength whose marginal_kl on these responses is within the bound."""
    tried = torch.tensor(STRENGTHS)[:, None].expand(-1, len(head.has_value))
    kls = marginal_kls(head, responses, tried, embeddings).mean(0)
    return [STRENGTHS[max(0, count - 1)] for count in (kls <= most_kl).cumprod(0).sum(0).tolist()]


@torch.no_grad()
def marginal_kls(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    """Each response's estimate, as [responses, strengths, axes], from [strengths, axes].

    It is the sum, over the response's positions, of the KL from the base model's next token to the
    mixture's. That has the same mean as log p(y) - log mixture(y), with far less noise.
    """
    return torch.cat([_replay(head, some, strengths, embeddings) for some in _in_parts(responses)])


def _in_parts(responses: Responses) -> Iterator[Responses]:
    start = 0
    for first in range(0, len(responses.lengths), RESPONSES_AT_ONCE):
        some = slice(first, first + RESPONSES_AT_ONCE)
        positions = slice(start, start := start + int(responses.lengths[some].sum()))
        own = responses.tokens[positions], responses.lengths[some], responses.outlook.at(positions)
        yield Responses(*own, responses.chances[some])


def _replay(head: Head, responses: Responses, strengths: Tensor, embeddings: Tensor) -> Tensor:
    device, lengths = embeddings.device, responses.lengths.to(embeddings.device)
    tokens, outlook = responses.tokens.to(device), responses.outlook.to(device)
    on_device = Responses(tokens, lengths, outlook, responses.chances)
    progress = on_device.progress(head.tally, outlook.candidates)
    starts, dial = lengths.cumsum(0) - lengths, strengths.to(device)[..., None, None]
    kl = torch.zeros(len(lengths), *strengths.shape, device=device)
    for step in range(int(lengths.max())):
        (going,) = torch.where(lengths > step)
        here = outlook.at(starts[going] + step)
        chances = head.chances(here, progress.at(starts[going] + step), embeddings)
        # As [responses, strengths, axes, values, options].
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


class Lessons:
    """`states` lists the samples that have outlooks, and `assignments` says which axes to learn."""

    def __init__(
        self, samples: Path, states: Path, found: Path, values: Path, assignments: Path, base: Path
    ) -> None:
        fitted = Axes.load(found)
        self.leading = axes_of_codes(fitted, assignments)
        self.axes = axes = axes_of_codes(fitted, assignments, with_others=True)  # as in the head
        ids = json.loads(states.read_bytes())
        self._kept = KeptOutlooks(states.parent, identity(base))
        self._rows = read_rows(samples, "samples", among("sample_id", ids))
        if not all(map(self._kept.file_of, self._rows)):
            raise UserError(f"Some files in {states.parent} are lost. Delete it, and run again.")
        read = dict(Table(values).frame(["sample_id", "values"]).iter_rows())
        every = [(group, axis) for group, own in axes.items() for axis in own]
        self._most_values = max([len(axes), *(len(axis.values) for _, axis in every)])
        for row in self._rows:
            name, own = fitted.name_of_group(row["group"]), read[row["sample_id"]]
            row["values"] = [
                axis.new_values[own[axis.number]]
                if group == name and own[axis.number] is not None
                else None
                for group, axis in every
            ] + [list(axes).index(name)]

    def rows(self, split: str) -> list[Row]:
        """One split's samples, with their `values` on the head's axes, or None."""
        if not (rows := [row for row in self._rows if row["split"] == split]):
            raise UserError(f"The states of no {split} sample were kept. Raise guide.megabytes.")
        return rows

    def responses(self, rows: Sequence[Row]) -> Responses:
        none = self._most_values
        values = torch.tensor([[none if v is None else v for v in row["values"]] for row in rows])
        return Responses(
            torch.tensor([token for row in rows for token in row["response_ids"]]),
            torch.tensor([len(row["response_ids"]) for row in rows]),
            self._outlook(rows),
            torch.eye(none + 1)[values][..., :-1],
        )

    def _outlook(self, rows: Sequence[Row]) -> Outlook:
        """Join these samples' outlooks in place, so that the states are in memory only once."""
        count, start = sum(len(row["response_ids"]) for row in rows), 0
        whole = Outlook(*(e.new_empty(count, e.shape[1]) for e in self._kept[rows[0]]))
        for row in rows:
            positions = slice(start, start := start + len(row["response_ids"]))
            for joined, part in zip(whole, self._kept[row], strict=True):
                joined[positions] = part
        return whole
