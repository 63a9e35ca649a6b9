import torch
from support import random_examples

from unbraid.model.features import read_features


def test_features_ignore_padding_and_row_order(any_model):
    examples = random_examples(8)
    together = read_features(any_model, examples[::-1], tokens_per_pass=50)
    for name, alone in read_features(any_model, examples, tokens_per_pass=1).items():
        assert len(alone.unique(dim=0)) == 8
        torch.testing.assert_close(together[name].flip(0), alone, atol=1e-4, rtol=1e-4)
