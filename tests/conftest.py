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


# `make test-quick` leaves these files out. The slowest run first, so that both cores end together.
SLOW = [
    "smoke",
    "run",
    "steering",
    "guided",
    "0_2_0",
    "0_3_0",
    "0_5_0",
    "own_prompts",
    "slow_pattern",
    "faults",
    "in_a_folder",
    "in_memory",
    "comparing",
    "claims",
    "parts",
    "written_names",
    "architectures",
    "real_model",
    "on_a_model",
    "api",
    "loop",
    "gpu_check",
    "extending",
    "samplers_scores",
    "sharing_a_machine",
    "toy",
    "memory_settings",
    "answers",
    "verifiers",
    "choice",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def rank(item):
        name = item.path.stem.removeprefix("test_")
        return SLOW.index(name) if name in SLOW else len(SLOW)

    items.sort(key=rank)
    for item in (each for each in items if rank(each) < len(SLOW)):
        item.add_marker("slow")


@pytest.fixture(params=ARCHITECTURES)
def any_model(request):
    return tiny_model(request.param)


@pytest.fixture
def llama():
    return tiny_model("llama")
