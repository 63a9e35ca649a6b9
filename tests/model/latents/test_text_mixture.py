"""A posterior that reads patterns of tokens."""

import torch
from support import CPU, disturbed, random_examples

from unbraid.model.backbone.batches import Example, collate
from unbraid.model.folders.factorizations import load_weights, save_weights
from unbraid.model.latents.mixtures import BUCKETS, OPENING, patterns


def test_a_way_of_copying_looks_the_same_whatever_is_copied():
    forwards, other_numbers, backwards = patterns(
        collate(
            [
                Example([3, 4, 5], [3, 4, 4, 0]),
                Example([9, 7, 8, 6], [7, 8, 8, 0]),
                Example([3, 4, 5], [4, 3, 3, 0]),
            ],
            CPU,
        )
    )[:, :-BUCKETS]
    assert torch.equal(forwards, other_numbers)
    assert not torch.equal(forwards, backwards)


def test_tokens_count_beyond_the_opening():
    rows = [Example([3], [4] * OPENING + [last]) for last in (5, 100_000)]
    assert not torch.equal(*patterns(collate(rows, CPU)))


def test_a_row_does_not_depend_on_its_batch():
    # Padding has the id 0, as these end tokens do.
    rows = [Example([3], [0]), Example([0, 4], [4, 0]), Example([5] * 20, [6, 0] * OPENING)]
    alone = torch.cat([patterns(collate([row], CPU)) for row in rows])
    torch.testing.assert_close(patterns(collate(rows, CPU)), alone)


def test_all_that_the_posterior_learns_is_stored(llama, tmp_path):
    batch = collate(random_examples(4), CPU)
    saved, loaded = (disturbed(llama, by=by, latent="text_mixture") for by in (0.1, 0.3))
    save_weights(saved, tmp_path)
    load_weights(loaded, tmp_path)
    torch.testing.assert_close(*(each.latent.posterior(each, batch) for each in (saved, loaded)))
    assert not (tmp_path / "posterior").exists()
