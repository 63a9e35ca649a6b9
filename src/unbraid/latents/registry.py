"""The values of `train.latent`. Classes are given by name, so that a plan needs no torch."""

from typing import NamedTuple


class Entry(NamedTuple):
    path: str
    # Its values are the first assignment's codes, with their names. Otherwise it has centres.
    has_codes: bool


LATENTS = {
    "gaussian": Entry("unbraid.latents.gaussian:Gaussian", has_codes=False),
    "categorical": Entry("unbraid.latents.categorical:Categorical", has_codes=True),
}
