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


def pytest_collection_modifyitems(items):
    """The slowest files first, so that both cores end together."""
    slowest = [
        "test_smoke.py",
        "test_run.py",
        "test_steering.py",
        "test_own_prompts.py",
        "test_faults.py",
    ]
    slowest += ["test_discover.py", "test_0_2_0.py", "test_real_model.py", "test_on_a_model.py"]
    items.sort(key=lambda item: [*slowest, item.path.name].index(item.path.name))


@pytest.fixture(params=ARCHITECTURES)
def any_model(request):
    return tiny_model(request.param)


@pytest.fixture
def llama():
    return tiny_model("llama")
