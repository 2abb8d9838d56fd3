import os

import pytest
import torch

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)  # the workers already fill the cores


@pytest.fixture(autouse=True)
def _seeded():
    """What torch draws in a test, such as a module's first weights, is the same in any run and any order."""
    torch.manual_seed(0)
