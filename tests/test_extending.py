"""A new latent or conditioner is one class and one registry line, as docs/architecture.md says."""

from contextlib import contextmanager
from itertools import product

import pytest
import torch
from support import trained, variant

import unbraid
from unbraid.model.backbone.batches import Example
from unbraid.model.conditioning.base import Conditioner
from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import save_factorization
from unbraid.model.latents.categorical import Categorical
from unbraid.model.latents.registry import LATENTS, Entry
from unbraid.pipeline.fingerprint import modules_used
from unbraid.research.benchmark.small_llama import word_tokenizer
from unbraid.storage.tables import write_manifest


class LastingVector(Conditioner):
    """Added to the last layer's output, at every position from the prompt's last."""

    def __init__(self, base):
        super().__init__(base)
        self.width = base.config.hidden_size
        self.size = torch.nn.Parameter(torch.ones(()))

    @contextmanager
    def applied(self, model, embeddings, vectors, offsets):
        added = (offsets >= 0)[..., None] * vectors * self.size
        with model.model.layers[-1].register_forward_hook(lambda _, __, states: states + added):
            yield embeddings


class LoudCodes(Categorical):
    def embed(self, z):
        return 5 * super().embed(z)


def test_they_train_store_and_steer(llama, tmp_path, monkeypatch):
    monkeypatch.setattr(unbraid, "Mine", LastingVector, raising=False)
    monkeypatch.setattr(unbraid, "Loud", LoudCodes, raising=False)
    monkeypatch.setitem(CONDITIONERS, "lasting", "unbraid:Mine")
    monkeypatch.setitem(LATENTS, "loud", Entry("unbraid:Loud", has_codes=True))
    llama.lm_head.weight.data *= 4
    llama.save_pretrained(tmp_path / "base")
    word_tokenizer(list("12=cd")).save_pretrained(tmp_path / "base")
    write_manifest(tmp_path / "base", "base", {}, pin=None)
    # The code shows only in the second token, which the last layer cannot take from the prompt.
    examples = [
        Example([x, 5], [5, 6 + k, 0], [0, 0.7, 0], code=k) for x, k in product([3, 4], [0, 1])
    ]
    settings = variant("warm_start", latent="loud", conditioner="lasting", steps=100, batch_size=4)
    settings |= {"beta": 0.1, "learning_rate": 2e-2, "trust_base_above": 1}
    model = Factorization(llama, settings, {"only": 2})
    list(trained(model, examples, 0.7, settings, seed=0, tokens_per_pass=100))
    save_factorization(model, tmp_path / "model", tmp_path / "base", settings, 0)

    loaded = unbraid.load(tmp_path / "model")
    for code, answer in enumerate(["=c", "=d"]):
        assert loaded.generate(["1=", "2="], strategy=code, greedy=True) == [answer] * 2
    assert loaded._model.conditioner.size.item() == model.conditioner.size.item() != 1


@pytest.mark.parametrize("path", [*CONDITIONERS.values(), *(e.path for e in LATENTS.values())])
def test_editing_one_reruns_training_but_not_sampling(path):
    module = path.partition(":")[0]
    assert module in modules_used("unbraid.pipeline.stages.train")
    assert module not in modules_used("unbraid.pipeline.stages.sample_shard")
