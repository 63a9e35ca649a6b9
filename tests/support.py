"""What several test files build on."""

import random
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from unbraid.model.backbone.batches import Example
from unbraid.model.factorization import Factorization
from unbraid.model.training.data import UNASSIGNED, Draw, schedule
from unbraid.model.training.loop import train
from unbraid.settings.validation import default_config, resolve

ROOT = Path(__file__).parents[1]
DEFAULTS, CONFIG = default_config(), resolve({})
CPU = torch.device("cpu")
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARCHITECTURES = ["llama", "qwen2", "gemma2", "gpt2"]


def tiny_model(architecture="llama", vocabulary=12, head_size=8):
    """Random weights, large enough for the distribution to depend on the context."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 2 * head_size, "num_hidden_layers": 2, "num_attention_heads": 2}
    if architecture != "gpt2":
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": head_size}
    if architecture == "gemma2":
        sizes |= {"final_logit_softcapping": 2.0, "sliding_window": 4}
    if architecture in ("mistral", "gemma3_text"):
        sizes |= {"sliding_window": 4}
    if architecture == "granite":
        sizes |= {"logits_scaling": 3.0}
    config = AutoConfig.for_model(
        architecture,
        vocab_size=vocabulary,
        initializer_range=0.3 * (8 / head_size) ** 0.5,
        bos_token_id=None,
        pad_token_id=None,
        eos_token_id=0,
        **sizes,
    )
    return AutoModelForCausalLM.from_config(config).eval()


def factorization(base, dimensions=3, codes=None, hidden=0, **changes):
    settings = variant("warm_start" if codes else "elbo", lora_rank=2, lora_alpha=4)
    settings |= {"latent_dimensions": dimensions, "latent_hidden": hidden} | changes
    return Factorization(base, settings, codes or {})


def disturbed(base, dimensions=3, by=0.1, codes=None, hidden=0, **changes):
    """A factorization whose learned weights are all away from their starting values."""
    torch.manual_seed(1)
    model = factorization(base, dimensions, codes, hidden, **changes)
    with torch.no_grad():
        embeddings_first = sorted(model.learned().items(), key=lambda e: "embeddings" not in e[0])
        for _, weight in embeddings_first:
            weight.add_(by * torch.randn_like(weight))
    return model


def prior(model, batch):
    return model.latent.distribution(model.latent.prior(model, batch))


def posterior(model, batch):
    return model.latent.distribution(model.latent.posterior(model, batch))


def random_examples(count, vocabulary=12):
    rng = random.Random(0)
    examples = []
    for _ in range(count):
        prompt = rng.choices(range(vocabulary), k=rng.randint(1, 6))
        response = rng.choices(range(vocabulary), k=rng.randint(1, 7))
        examples.append(Example(prompt, response, [rng.expovariate(1) for _ in response]))
    return examples


def trained(model, examples, scale, settings, seed, tokens_per_pass):
    """Training's records, step by step."""
    return train(model, draws_from(examples, settings, seed), scale, settings, tokens_per_pass)


def variant(name, **changes):
    return CONFIG["variants"][name] | changes


def draws_from(examples, settings, seed):
    """The schedule's draws, from examples in memory."""
    groups = torch.tensor([each.group for each in examples])
    codes = torch.tensor([UNASSIGNED if each.code is None else each.code for each in examples])
    for places, noise in schedule(groups, codes, settings, seed):
        yield Draw([examples[place] for place in places], noise)
