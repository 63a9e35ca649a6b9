"""The public calls, on models that answer `c` under one code and `d` under another."""

import shutil
from itertools import product

import pytest
import torch
from checkout import python
from peft import PeftModel
from support import ROOT, tiny_model, trained, variant

import unbraid
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.loading import load_base
from unbraid.model.factorization import Factorization
from unbraid.model.folders.factorizations import save_factorization
from unbraid.pipeline.stages import take_base
from unbraid.research.benchmark.small_llama import word_tokenizer

PROMPTS = ["1=", "2="]
A, B, EQUALS, C, D = range(3, 8)


def run_on(prompts, folder, steps_of):
    """Train each of these variants on these prompts, whose first token is their group."""
    base = tiny_model(vocabulary=8)
    base.lm_head.weight.data *= 4  # so that an adapter can make it sure
    base.save_pretrained(folder / "mine")
    word_tokenizer(list("12=cd")).save_pretrained(folder / "mine")
    take_base.run(folder / "base", model=str(folder / "mine"), revision=None)
    examples = [
        Example([*x, EQUALS], [C + k, 0], [0.69, 0.0], group=x[0] - A, code=k)
        for x, k in product(prompts, [0, 1])
    ]
    for name, steps in steps_of.items():
        torch.manual_seed(0)
        settings = variant(name, beta=0.1, steps=steps, batch_size=8, learning_rate=2e-2)
        settings["trust_base_above"] = 1
        model = Factorization(load_base(folder / "base")[0], settings, {"one": 2, "two": 3})
        list(trained(model, examples, 0.69, settings, seed=0, tokens_per_pass=100))
        save_factorization(model, folder / "models" / name / "0", folder / "base", settings, 0)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    steps = {"warm_start": 150, "gaussian_warm_start": 90}
    return run_on([[A], [B]], tmp_path_factory.mktemp("my run"), steps)


def test_a_strategy_gives_its_answer_and_is_inferred_from_it(run):
    model = unbraid.load(run)
    assert model.strategies == {"one": 2, "two": 3}
    assert model.generate(PROMPTS, strategy=0, seed=0) == ["c", "c"]
    assert model.generate(PROMPTS, z=1, seed=0) == ["d", "d"]
    assert model.infer(PROMPTS, ["d", "c"]).mode.tolist() == [1, 0]
    assert sorted(model.explore("1=", n=4, seed=0)) == ["c", "c", "d", "d"]


def test_the_model_tells_a_prompts_group_unless_it_is_named(run):
    model = unbraid.load(run)
    assert (model.route(PROMPTS).probs[:, 2] > 0).tolist() == [False, True]
    assert (model.route(PROMPTS, group="two").probs[:, 2] > 0).all()


@pytest.mark.parametrize("name", ["warm_start", "gaussian_warm_start"])
def test_without_a_strategy_the_router_draws_one(run, name):
    model = unbraid.load(run, variant=name)
    responses = model.generate(["1="] * 60, seed=0)
    assert min(responses.count("c"), responses.count("d")) > 12
    assert responses == model.generate(["1="] * 60, seed=0) != model.generate(["1="] * 60)


def test_a_gaussian_z_carries_over_to_another_prompt(run, tmp_path):
    model = unbraid.load(shutil.copytree(run / "models/gaussian_warm_start/0", tmp_path / "copy"))
    z = model.infer(["1=", "1="], ["c", "d"]).mean
    assert model.generate(["2=", "2="], z=z, seed=0) == ["c", "d"]
    assert {"c", "d"} <= {model.generate("1=", strategy=k, seed=0)[0] for k in range(8)}
    assert {"c", "d"} <= set(model.explore("1=", n=4, seed=0))


def test_a_response_that_is_cut_short_says_so(run):
    with pytest.warns(UserWarning, match="1 of 1 responses stopped"):
        assert unbraid.load(run).generate("1=", strategy=0, max_new_tokens=1, seed=0) == ["c"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: unbraid.load(run / "none"), "holds no trained model"),
        (lambda run: unbraid.load(run, variant="elbo"), "gaussian_warm_start, warm_start"),
        (lambda run: unbraid.load(run, seed=3), "no seed 3"),
        (lambda run: unbraid.load(run).generate("1=", strategy=2), "'one' has 0 to 1"),
        (lambda run: unbraid.load(run).generate("1=", strategy=0, z=0), "not both"),
        (lambda run: unbraid.load(run).generate("1=", max_new_tokens=10**6), "context"),
        (lambda run: unbraid.load(run).route("1=", group="three"), "no group 'three'"),
        (lambda run: unbraid.load(run).route([]), "at least one prompt"),
        (lambda run: unbraid.load(run).infer(PROMPTS, ["c"]), "for each of the 2"),
        (
            lambda run: unbraid.load(run, variant="gaussian_warm_start").generate("1=", z=[1]),
            "4 fin",
        ),
    ],
)
def test_a_mistake_is_named(run, call, message):
    with pytest.raises(unbraid.UserError, match=message):
        call(run)


def test_the_command_prints_only_the_response(run):
    arguments = ["generate", run, "--prompt", "2=", "--strategy", 1, "--seed", 0]
    assert python("-m", "unbraid", *arguments, folder=run, path=ROOT / "src") == "d\n"


def test_a_conditioner_that_is_no_adapter_is_distilled_and_its_loss_is_stated(tmp_path):
    # The teacher must know the held-out prompts too: no student can guess arbitrary answers.
    taught = [[A], [B], *product([A, B], repeat=3)]
    model = unbraid.load(run_on(taught, tmp_path / "run", {"warm_start": 150}))
    with pytest.raises(unbraid.UserError, match="--prompts"):
        model.export(tmp_path / "out", [1], group="one")
    assert not (tmp_path / "out").exists()
    prompts = [f"{a}{b}{c}=" for a, b, c in product("12", repeat=3)]
    ((folder, kl),) = model.export(
        tmp_path / "out", [1], group="one", prompts=prompts + PROMPTS, steps=40
    ).items()
    assert 0 < kl < 0.5 and f"{kl:.3f} nats" in (folder / "README.md").read_text()
    plain = PeftModel.from_pretrained(load_base(folder.with_name("base"))[0], folder)
    assert plain(input_ids=torch.tensor([[A, EQUALS]])).logits[0, -1].softmax(0)[D] > 0.9


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"strategy": [0]}, "each of the 2 prompts"),
        ({"strategy": "best"}, "verifier"),
        ({"strategy": {"approach": 0}}, "no axis 'approach'"),
        ({"temperature": -1}, "temperature"),
    ],
)
def test_a_bad_request_is_told_why(run, arguments, said):
    with pytest.raises(unbraid.UserError, match=said):
        unbraid.load(run).generate(PROMPTS, **arguments)
