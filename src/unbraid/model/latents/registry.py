"""The values of `train.latent`. Classes are given by name, so that a plan needs no torch."""

from typing import NamedTuple


class Entry(NamedTuple):
    path: str
    # If True, z is a code of the first assignment, and has a name. Otherwise z has centres.
    has_codes: bool
    has_axes: bool = False  # z has several axes, and always follows their readers
    is_guided: bool = False  # a head guides the frozen model, and no adapter is trained


LATENTS = {
    "gaussian": Entry("unbraid.model.latents.gaussian:Gaussian", has_codes=False),
    "gaussian_mixture": Entry("unbraid.model.latents.mixtures:GaussianMixture", has_codes=False),
    "text_mixture": Entry("unbraid.model.latents.mixtures:TextMixture", has_codes=False),
    "categorical": Entry("unbraid.model.latents.categorical:Categorical", has_codes=True),
    "product": Entry("unbraid.model.latents.product:Product", has_codes=True, has_axes=True),
    "guided": Entry(
        "unbraid.model.guiding.axis_values:AxisValues", True, has_axes=True, is_guided=True
    ),
}
