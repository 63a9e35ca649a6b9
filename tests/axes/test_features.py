import torch
from support import random_examples
from torch.nn.functional import normalize

from unbraid.model.backbone.batches import Example
from unbraid.model.features.extraction import (
    MOST_FEATURES,
    POSITIONS,
    _sketch,
    read_features,
    read_states,
)


def test_features_ignore_padding_and_row_order(any_model):
    examples = random_examples(8)
    together = read_features(any_model, examples[::-1], tokens_per_pass=50)
    for name, alone in read_features(any_model, examples, tokens_per_pass=1).items():
        assert len(alone.unique(dim=0)) == 8
        torch.testing.assert_close(together[name].flip(0), alone, atol=1e-4, rtol=1e-4)


def test_a_position_knows_only_the_tokens_read_so_far(llama):
    examples = [Example([1, 2], [3, 4, 5]), Example([1, 2], [3, 4, 6, 7])]
    first, second = read_states(llama, examples, tokens_per_pass=50)["position"]
    same = [torch.allclose(a, b, atol=1e-5) for a, b in zip(first, second, strict=True)]
    assert same == [count <= 2 for count in POSITIONS]
    assert torch.equal(first[POSITIONS.index(3)], first[-1])


def test_a_sketch_keeps_the_angles_between_wide_features():
    torch.manual_seed(0)
    wide = torch.randn(6, 3) @ torch.rand(3, 20000)
    sketched = _sketch(wide)
    assert sketched.shape == (6, MOST_FEATURES)
    cosines = [normalize(each) @ normalize(each).T for each in (wide, sketched)]
    torch.testing.assert_close(*cosines, atol=0.1, rtol=0)
