import os

import pytest
import torch
from hypothesis import settings
from support import ARCHITECTURES, tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# Test files run side by side, one to a core.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that they start, which must round alike
os.environ["TOKENIZERS_PARALLELISM"] = "false"


# Only `make test-full` runs these files, the tests of the smoke run, and those marked `full`.
FULL_ONLY = ["run", "steering", "own_prompts", "from_a_search", "slow_pattern"]
# The slowest files run first, so that both cores end together.
SLOWEST = [
    "smoke",
    *FULL_ONLY,
    "guided",
    "0_3_0",
    "0_2_0",
    "written_names",
    "in_a_folder",
    "faults",
]
SLOWEST += [
    "teaching",
    "unusual",
    "whole_or_unchanged",
    "claims",
    "examples",
    "0_5_0",
    "comparing",
    "choice",
    "in_memory",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def file_of(item):
        return item.path.stem.removeprefix("test_")

    items.sort(key=lambda item: [*SLOWEST, file_of(item)].index(file_of(item)))
    for item in items:
        if file_of(item) in FULL_ONLY or "smoke" in getattr(item, "fixturenames", ()):
            item.add_marker("full")


@pytest.fixture(params=ARCHITECTURES)
def any_model(request):
    return tiny_model(request.param)


@pytest.fixture
def llama():
    return tiny_model("llama")
