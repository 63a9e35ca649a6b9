import torch

from unbraid.sampling.choices import CodeChoices


def test_only_codes_that_the_router_uses_on_these_prompts_are_tried():
    router = torch.tensor([[0.3, 0.001, 0.699], [0.9, 0.001, 0.099]])
    choices = CodeChoices(0, router, torch.Generator())
    assert [int(z[1]) for z in choices.centres()] == [0, 2]
    assert [int(z[1]) for z in choices.spread(0, 3)] == [2, 0, 2]
