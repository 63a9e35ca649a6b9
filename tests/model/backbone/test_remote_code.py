import json

import pytest
from support import disturbed, tiny_model, variant

import unbraid
from unbraid.model.folders.factorizations import save_factorization
from unbraid.pipeline.stages import take_base
from unbraid.research.benchmark.small_llama import word_tokenizer

CODE = """
import os
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM

Path(os.environ["SIGN_OF_LIFE"]).touch()

class Config(LlamaConfig):
    model_type = "ours"

class Model(LlamaForCausalLM):
    config_class = Config
"""


def test_a_models_own_code_runs_only_for_whoever_asks(tmp_path, monkeypatch):
    sign, mine = tmp_path / "it ran", tmp_path / "mine"
    monkeypatch.setenv("SIGN_OF_LIFE", str(sign))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", tmp_path / "modules")
    tiny_model().save_pretrained(mine)
    word_tokenizer(list("abcdefghi")).save_pretrained(mine)
    (mine / "ours.py").write_text(CODE)
    classes = {"AutoConfig": "ours.Config", "AutoModelForCausalLM": "ours.Model"}
    config = json.loads((mine / "config.json").read_text())
    (mine / "config.json").write_text(
        json.dumps(config | {"model_type": "ours", "auto_map": classes})
    )

    with pytest.raises(unbraid.UserError, match="--trust-remote-code"):
        take_base.run(tmp_path / "base", model=str(mine), revision=None)
    assert not sign.exists()
    take_base.run(tmp_path / "base", model=str(mine), revision=None, trust_remote_code=True)
    assert sign.exists()

    # Its maker's trust does not travel with a trained model.
    settings = variant("warm_start", lora_rank=2, lora_alpha=4)
    model = disturbed(tiny_model(), codes={"only": 2})
    save_factorization(model, tmp_path / "model", tmp_path / "base", settings, 0)
    with pytest.raises(unbraid.UserError, match="trust_remote_code=True"):
        unbraid.load(tmp_path / "model")
    assert unbraid.load(tmp_path / "model", trust_remote_code=True).route("ab").probs.shape == (
        1,
        2,
    )
