import pytest

from dslc.dsl.elaborate import elaborate
from dslc.dsl.parser import parse_model
from dslc.dsl.source import Source


@pytest.fixture(scope="session")
def model_of():
    """Elaborate a model's text with some data."""
    return lambda text, **data: elaborate(parse_model(Source("model.dsl", text)), data)
