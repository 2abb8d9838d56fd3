import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    """What torch draws in a test, such as a module's first weights, is the same in any run and any order."""
    torch.manual_seed(0)
