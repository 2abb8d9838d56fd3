import pytest

from dslc.dsl.elaborate import elaborate
from dslc.dsl.parser import parse
from dslc.dsl.source import Source


@pytest.fixture(scope="session")
def model_of():
    """Elaborate a model's text with some data."""
    return lambda text, **data: elaborate(parse(Source("model.dsl", text)), data)
