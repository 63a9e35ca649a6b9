import shutil

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from support import CPU, disturbed, posterior, prior, random_examples, variant

from unbraid.errors import UserError
from unbraid.model.backbone.batches import collate
from unbraid.model.backbone.loading import load_base
from unbraid.model.backbone.logits import token_losses
from unbraid.model.folders.factorizations import load_factorization, save_factorization
from unbraid.pipeline.stages import take_base
from unbraid.research.benchmark.small_llama import word_tokenizer
from unbraid.storage.tables import write_manifest

BATCH = collate(random_examples(4), CPU)
SETTINGS = variant("elbo", latent_dimensions=3, latent_hidden=0, lora_rank=2, lora_alpha=4)


def outputs(model):
    z = posterior(model, BATCH).mean
    return z, prior(model, BATCH).stddev, model.token_losses(BATCH, z)


def test_a_model_folder_loads_elsewhere_and_its_adapter_is_plain_peft(any_model, tmp_path):
    work = tmp_path / "work"
    any_model.save_pretrained(work / "mine")
    word_tokenizer(list("abcdefghi")).save_pretrained(work / "mine")
    take_base.run(work / "base", model=str(work / "mine"), revision=None)
    model = disturbed(load_base(work / "base")[0])
    save_factorization(model, work / "model", work / "base", SETTINGS, seed=0)
    moved = shutil.copytree(work / "model", tmp_path / "another place")
    shutil.rmtree(work)

    torch.testing.assert_close(outputs(load_factorization(moved)[0]), outputs(model))
    assert not any(str(work) in file.read_text() for file in moved.rglob("*.json"))
    plain = PeftModel.from_pretrained(load_base(moved / "base")[0], moved / "generator")
    torch.testing.assert_close(
        token_losses(plain.get_base_model(), BATCH),
        model.token_losses(BATCH, torch.zeros(4, 3)),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("hidden", [0, 5])
def test_a_gaussian_folder_of_format_1_loads_with_or_without_its_mlp(llama, tmp_path, hidden):
    llama.save_pretrained(tmp_path / "mine")
    word_tokenizer(list("abcdefghi")).save_pretrained(tmp_path / "mine")
    take_base.run(tmp_path / "base", model=str(tmp_path / "mine"), revision=None)
    settings = {key: value for key, value in SETTINGS.items() if key != "latent_hidden"}
    settings |= {"latent_hidden": hidden} if hidden else {}
    model, folder = disturbed(llama, hidden=hidden), tmp_path / "model"
    save_factorization(model, folder, tmp_path / "base", settings, seed=0, format_version=1)
    weights = load_file(folder / "latent.safetensors")
    assert any(name.startswith("mlp") for name in weights) == bool(hidden)
    save_file(
        {k.replace("mlp", "bend"): e for k, e in weights.items()}, folder / "latent.safetensors"
    )
    torch.testing.assert_close(outputs(load_factorization(folder)[0]), outputs(model))


def test_a_categorical_model_keeps_its_codes(llama, tmp_path):
    llama.save_pretrained(tmp_path / "mine")
    word_tokenizer(list("abcdefghi")).save_pretrained(tmp_path / "mine")
    take_base.run(tmp_path / "base", model=str(tmp_path / "mine"), revision=None)
    model = disturbed(llama, codes={"z": 2, "a": 3})
    settings = SETTINGS | {"latent": "categorical"}
    save_factorization(model, tmp_path / "model", tmp_path / "base", settings, seed=0)
    loaded, _ = load_factorization(tmp_path / "model")
    assert list(loaded.latent.codes.items()) == [("z", 2), ("a", 3)]
    torch.testing.assert_close(prior(loaded, BATCH).probs, prior(model, BATCH).probs)
    torch.testing.assert_close(
        loaded.latent.losses_by_code(loaded, BATCH), model.latent.losses_by_code(model, BATCH)
    )


def test_a_pinned_model_takes_its_runs_base_and_no_other(llama, tmp_path):
    base, folder = tmp_path / "base", tmp_path / "models/elbo/0"
    llama.save_pretrained(base)
    word_tokenizer(list("abcdefghi")).save_pretrained(base)
    pin = {"name": "not/a/valid/name", "revision": "1"}  # refused before any look-up
    write_manifest(base, "base", {}, pin=pin)
    model = disturbed(llama)
    save_factorization(model, folder, base, SETTINGS, seed=0)
    torch.testing.assert_close(outputs(load_factorization(folder)[0]), outputs(model))

    write_manifest(base, "base", {}, pin=pin | {"revision": "2"})
    with pytest.raises(UserError, match="could not be fetched"):
        load_factorization(folder)


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="causal language model"):
        take_base.run(tmp_path / "base", model=str(tmp_path), revision=None)
    with pytest.raises(UserError, match=r"no readable unbraid\.json"):
        load_factorization(tmp_path)


def test_a_mistyped_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"not a folder.*base\.model"):
        take_base.run(tmp_path / "base", model=str(tmp_path / "no" / "such"), revision=None)
