import pytest
from checkout import SMOKE, Checkout


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "a clone")


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """A checkout in which the smoke experiment has run."""
    checkout = Checkout(tmp_path_factory.mktemp("smoke") / "a clone")
    checkout.output = checkout.snakemake(*SMOKE)
    return checkout
