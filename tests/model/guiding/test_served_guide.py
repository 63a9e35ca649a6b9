"""The guide as a server drives it. tests/vllm has it inside the real one."""

import json

import pytest
import torch
from checkout import python
from model.guiding.listable import BASE, PROMPT, guided
from support import ROOT

from unbraid.errors import UserError
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.folders.guides import save_head
from unbraid.model.serving.served_guide import ServedGuide, asked_by

AXES = [
    {"number": 0, "name": "three", "values": ["no", "yes"]},
    {"number": 1, "name": "last", "values": ["zero", "one", "other"]},
]
TOKENS = [*PROMPT, 0, 3, 1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    save_head(guided().head, folder := tmp_path_factory.mktemp("guide"))
    facts = {"codes": {"default": [2, 3]}, "leading": {"default": 2}, "strengths": [0.3] * 3}
    (folder / "unbraid.json").write_text(json.dumps(facts | {"axes": {"default": AXES}}))
    return folder


@torch.no_grad()
def logits_after(count):
    return BASE(torch.tensor([TOKENS[:count]])).logits[:, -1]


def tilts(guide, slot, count):
    logits = (plain := logits_after(count)).clone()
    guide.steer(logits, *torch.tensor([[0], [slot], [count], [TOKENS[count - 1]]]))
    return logits - plain


def expected_tilts():
    guidance = guided().condition(torch.tensor([[0, 1, 1]]), torch.tensor([0.3]))
    guide, slot, found = guidance.tilter(1), torch.tensor([0]), {}
    guidance.start(slot, slot)
    for count in range(len(PROMPT), len(TOKENS) + 1):
        features = StepFeatures.of(logits_after(count).log_softmax(1))
        found[count] = torch.zeros(1, 4).scatter(
            1, features.candidates.long(), guide.tilts(slot, features)
        )
        guide.follow(slot, torch.tensor([[*TOKENS, 0][count]]))
    return found


@pytest.mark.parametrize("preempted_at", [None, 3, 4])
def test_it_tilts_as_the_sampler_does_through_chunked_prefills_and_preemption(folder, preempted_at):
    guide = ServedGuide(folder, 2, 16, torch.device("cpu"))
    asked = asked_by({"strategy": "three=yes,last=one"}, folder)
    slot = guide.admit(asked, torch.tensor(PROMPT), len(PROMPT))
    tilts(guide, slot, 1)  # a chunk of the prompt, whose logits are not used
    for count, expected in expected_tilts().items():
        if count == preempted_at:
            for _ in range(2):  # the second time, it has not yet drawn another token
                guide.release(slot)
                other = guide.admit(asked_by({"strategy": "no"}, folder), torch.tensor(PROMPT), 2)
                tilts(guide, other, 2)
                slot = guide.admit(asked, torch.tensor(TOKENS[:count]), len(PROMPT))
                tilts(guide, slot, count - 1)
        torch.testing.assert_close(tilts(guide, slot, count), expected, atol=1e-4, rtol=1e-4)


def test_a_request_without_a_strategy_is_plain(folder):
    assert asked_by(None, folder) is asked_by({}, folder) is None
    assert asked_by({"strategy": "1=2", "strength": 2}, folder).strengths[0, 0] == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"strategy": "three=maybe"}, '"three=no", "three=yes", "last=zero"'),
        ({"strategy": "colour=red"}, '"last=other"'),
        ({"strategy": ["three=yes"]}, "as text"),
        ({"strength": 1}, "as text"),
        ({"strategy": "three=yes", "strength": "high"}, "strength must be a number"),
        ({"strategy": "three=yes", "strength": float("nan")}, "strength must be a number"),
        ({"strategy": "three=yes", "group": "other"}, "Give `group`"),
        ({"stratgy": "three=yes"}, "and not 'stratgy'"),
    ],
)
def test_a_wrong_request_is_told_what_is_right(folder, arguments, said):
    with pytest.raises((UserError, ValueError), match=said):
        asked_by(arguments, folder)


def test_it_imports_with_only_what_vllms_environment_has():
    absent = [
        "polars",
        "pyarrow",
        "sklearn",
        "scipy",
        "peft",
        "transformers",
        "snakemake",
        "ruamel",
    ]
    program = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    program += "import unbraid.model.serving.served_guide; print('imported')"
    assert "imported" in python("-c", program, folder=ROOT, path=ROOT / "src")
