"""Prompts and responses as padded tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from unbraid.progress import track

UNKNOWN_GROUP = -1  # the model then infers the group from the prompt


@dataclass(frozen=True)
class Example:
    prompt_ids: list[int]
    response_ids: list[int]
    surprisal: list[float] = field(default_factory=list)
    group: int = 0  # the index of its group among a categorical model's groups
    code: int | None = None  # from a first assignment
    entropy: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.prompt_ids) + len(self.response_ids)


@dataclass(frozen=True)
class Batch:
    """Examples padded on the right, so that causal attention alone hides the padding."""

    ids: Tensor  # [rows, positions]: prompt, response, padding
    prompt_lengths: Tensor  # [rows]
    in_response: Tensor  # [rows, positions]
    surprisal: Tensor  # [rows, positions], 0 outside the response
    entropy: Tensor  # [rows, positions], 0 outside the response
    groups: Tensor  # [rows]
    codes: Tensor  # [rows], 0 where none is assigned

    @property
    def lengths(self) -> Tensor:
        return self.prompt_lengths + self.in_response.sum(1)

    @property
    def targets(self) -> Tensor:
        """The response tokens of all rows, concatenated."""
        return self.ids[self.in_response]

    @property
    def response_shares(self) -> Tensor:
        """The weights of a mean over each response's tokens: [rows, positions]."""
        return self.in_response / self.in_response.sum(1, keepdim=True)

    def select(self, rows: Tensor) -> "Batch":
        return Batch(**{name: values[rows] for name, values in vars(self).items()})

    def with_last_prompt_token_twice(self) -> "Batch":
        """Repeat each prompt's last token, for a conditioner that gives z a position."""
        places = torch.arange(self.ids.shape[1] + 1, device=self.ids.device)
        sources = places - (places >= self.prompt_lengths[:, None]).long()
        moved = {n: t.gather(1, sources) for n, t in vars(self).items() if t.ndim == 2}
        return replace(self, **moved, prompt_lengths=self.prompt_lengths + 1)

    def at_response(self, values: Tensor) -> Tensor:
        """Lay out one value for each response token as [rows, positions], with 0 elsewhere."""
        return values.new_zeros(self.ids.shape).masked_scatter(self.in_response, values)

    def from_response(self, values: Tensor, count: int) -> Tensor:
        """Cut [..., rows, positions] to each response's first `count` tokens, padded with 0."""
        places = self.prompt_lengths[:, None] + torch.arange(count, device=values.device)
        padded = torch.nn.functional.pad(values, (0, count))
        return padded.gather(-1, places.expand(*values.shape[:-1], count))


def examples_of(rows: Sequence[Mapping[str, Any]], group: int = 0) -> list[Example]:
    """Turn rows of the samples table, or prompts alone, into examples of one group."""
    return [Example(row["prompt_ids"], row.get("response_ids", []), group=group) for row in rows]


def collate(examples: Sequence[Example], device: torch.device) -> Batch:
    width = max(map(len, examples))
    ids = [e.prompt_ids + e.response_ids + [0] * (width - len(e)) for e in examples]

    def laid_out(name: str) -> Tensor:
        rows = ([0.0] * len(e.prompt_ids) + getattr(e, name) + [0.0] * width for e in examples)
        return torch.tensor([row[:width] for row in rows], device=device)

    starts = torch.tensor([len(e.prompt_ids) for e in examples], device=device)
    ends = torch.tensor([len(e) for e in examples], device=device)
    positions = torch.arange(width, device=device)
    return Batch(
        ids=torch.tensor(ids, device=device),
        prompt_lengths=starts,
        in_response=(positions >= starts[:, None]) & (positions < ends[:, None]),
        surprisal=laid_out("surprisal"),
        entropy=laid_out("entropy"),
        groups=torch.tensor([e.group for e in examples], device=device),
        codes=torch.tensor([e.code or 0 for e in examples], device=device),
    )


def group_by_length(lengths: Sequence[int], tokens_per_pass: int) -> list[list[int]]:
    """Group indices by similar length, so that each padded group fits a pass or has one row."""
    return _fill(sorted(range(len(lengths)), key=lambda i: -lengths[i]), lengths, tokens_per_pass)


def group_by_prompt(examples: Sequence[Example], tokens_per_pass: int) -> list[list[int]]:
    """Group as `group_by_length` does, but keep a prompt's examples together, for packing."""

    def key(index: int) -> tuple[int, list[int], list[int]]:
        example = examples[index]
        return len(example.prompt_ids), example.prompt_ids, example.response_ids

    return _fill(sorted(range(len(examples)), key=key), list(map(len, examples)), tokens_per_pass)


def _fill(order: Sequence[int], lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Split the indices, in order, into groups whose padded size is within `max_tokens`."""
    groups: list[list[int]] = []
    width = 0
    for index in order:
        width = max(width, lengths[index])
        if groups and (len(groups[-1]) + 1) * width <= max_tokens:
            groups[-1].append(index)
        else:
            groups.append([index])
            width = lengths[index]
    return groups


def in_batches(
    compute: Callable[[Batch], Mapping[str, Tensor]],
    examples: Sequence[Example],
    device: torch.device,
    tokens_per_pass: int,
    progress_label: str | None = None,
) -> dict[str, Tensor]:
    """Run `compute` batch by batch, and join its results on the CPU, in the examples' order.

    With a `progress_label`, it reports its progress under that name.
    """
    groups = group_by_prompt(examples, tokens_per_pass)
    results: dict[str, Tensor] = {}
    for rows in track(groups, progress_label) if progress_label else groups:
        for name, values in compute(collate([examples[row] for row in rows], device)).items():
            if name not in results:
                results[name] = torch.empty(len(examples), *values.shape[1:], dtype=values.dtype)
            results[name][rows] = values.cpu()
    return results
