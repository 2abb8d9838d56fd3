import pytest

from dslc.dsl.semantics.elaborate import elaborate
from dslc.dsl.syntax.parser import parse_model
from dslc.mistakes import Source


@pytest.fixture(scope="session")
def model_of():
    """Elaborate a model's text with some data."""
    return lambda text, **data: elaborate(parse_model(Source("model.dsl", text)), data)
