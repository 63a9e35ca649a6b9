"""From hidden states to losses, scores and sampled tokens.

With a large vocabulary, a batch's logits would take more memory than everything else. So they are
computed for a chunk of tokens at a time.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.batches import Batch, Example, in_batches
from unbraid.model.backbone.packing import allow_packing
from unbraid.model.backbone.passes import predicting_states
from unbraid.model.conditioning.base import Condition
from unbraid.storage.tables import Row

MAX_LOGITS = {"cpu": 2**23, "cuda": 2**27}
COLUMNS = ("surprisal", "entropy", "surprisal_variance")
# How far two engines' log-probabilities may differ, in nats a token. Rounding to bfloat16 on both
# sides stays below this.
MAX_GAP = 0.08


def log_probs_from(model: PreTrainedModel, states: Tensor) -> Tensor:
    """Turn hidden states into next-token log-probabilities: [tokens, vocabulary], in float32."""
    output_layer = model.get_output_embeddings()
    if allow_packing(model):
        logits: Tensor = output_layer(states)
        if cap := getattr(model.config, "final_logit_softcapping", None):
            logits = (logits / cap).tanh() * cap
    else:
        # An unknown architecture may rescale its logits, so the states go through its own code.
        with output_layer.register_forward_pre_hook(lambda *_: states[None]):
            any_token = torch.zeros(1, 1, dtype=torch.long, device=states.device)
            logits = model(input_ids=any_token, use_cache=False).logits[0]
    return logits.float().log_softmax(-1)


def in_chunks(
    model: PreTrainedModel, states: Tensor, measure: Callable[[Tensor, slice], list[Tensor]]
) -> list[Tensor]:
    """Call `measure(log_probs, tokens)` on each chunk of tokens, and join the values it returns.

    Only the first value carries a gradient. A token's value depends only on its own state, so the
    gradient is taken at once, and no logits are kept for the backward pass.
    """
    output_layer = model.get_output_embeddings()
    size = max(1, MAX_LOGITS[states.device.type] // len(output_layer.weight))
    is_trained = output_layer.weight.requires_grad and torch.is_grad_enabled()
    if len(states) <= size or is_trained:
        return measure(log_probs_from(model, states), slice(None))
    joined: list[Tensor] = []
    for start in range(0, len(states), size):
        tokens = slice(start, start + size)
        chunk = states[tokens].detach().requires_grad_(states.requires_grad)
        values = measure(log_probs_from(model, chunk), tokens)
        gradients = torch.autograd.grad(values[0].sum(), chunk) if states.requires_grad else ()
        # Small tensors that outlive their chunk would split the freed blocks, and the heap would
        # grow by a chunk's logits each time.
        parts = [part.detach() for part in (*values, *gradients)]
        joined = joined or [part.new_empty(len(states), *part.shape[1:]) for part in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[tokens] = part
    if states.requires_grad:
        # The added term is zero, but has the gradient that was taken above.
        joined[0] = joined[0] + ((states - states.detach()) * joined.pop()).sum(1)
    return joined


def surprisal_of(log_probs: Tensor, targets: Tensor) -> Tensor:
    return torch.nn.functional.nll_loss(log_probs, targets, reduction="none")


def token_losses(
    model: PreTrainedModel, batch: Batch, condition: Condition | None = None
) -> Tensor:
    """Return the negative log-probability of each response token: [rows, positions]."""
    targets, states = batch.targets, predicting_states(model, batch, condition)
    (losses,) = in_chunks(model, states, lambda log_p, span: [surprisal_of(log_p, targets[span])])
    return batch.at_response(losses)


@torch.no_grad()
def entropy_and_variance(log_probs: Tensor) -> list[Tensor]:
    """Return the mean and the variance of the surprisal of a token drawn from each row."""
    finite = log_probs.clamp(min=-80)  # also spares exp its slow path for tiny results
    terms = finite.exp().mul_(finite)
    entropy = -terms.sum(1)
    return [entropy, (terms.mul_(finite).sum(1) - entropy.square()).clamp(min=0)]


@torch.inference_mode()
def score(model: PreTrainedModel, examples: Sequence[Example], tokens_per_pass: int) -> list[Row]:
    """Run the reference pass: each token's surprisal, with its mean (the entropy) and variance."""
    keys = [(tuple(example.prompt_ids), tuple(example.response_ids)) for example in examples]
    distinct = dict(zip(keys, examples, strict=True))
    longest = max(len(example.response_ids) for example in examples)

    def compute(batch: Batch) -> dict[str, Tensor]:
        scores = token_scores(model, batch, predicting_states(model, batch))
        return {n: batch.from_response(s, longest) for n, s in zip(COLUMNS, scores, strict=True)}

    columns = in_batches(compute, list(distinct.values()), model.device, tokens_per_pass, "scoring")
    score_of = {
        key: {name: columns[name][row, : len(key[1])].tolist() for name in COLUMNS}
        for row, key in enumerate(distinct)
    }
    return [score_of[key] for key in keys]


def token_scores(model: PreTrainedModel, batch: Batch, states: Tensor) -> list[Tensor]:
    """Compute the COLUMNS from the predicting `states`, each as [rows, positions]."""
    targets = batch.targets
    scores = in_chunks(model, states, lambda log_probs, span: scores_of(log_probs, targets[span]))
    return [batch.at_response(values) for values in scores]


def scores_of(log_probs: Tensor, tokens: Tensor) -> list[Tensor]:
    return [surprisal_of(log_probs, tokens), *entropy_and_variance(log_probs)]


def pick(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    """Draw an index from each row by inverse transform, in float64 so that rare ones are exact."""
    cumulative = probabilities.double().cumsum(-1)
    targets = uniforms.to(cumulative).clamp(max=1 - 1e-15)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, targets, right=True)[:, 0]
