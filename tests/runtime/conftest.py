import pytest

from tests.runtime import cases


@pytest.fixture(scope="session", params=[*cases.KINDS, "emitted"])
def make(request, tmp_path_factory):
    """Makes a new module of each kind that a user can have, with the options given."""
    if request.param == "emitted":
        return cases.emitted(cases.linear(), tmp_path_factory.mktemp("emitted"))
    return cases.KINDS[request.param]


@pytest.fixture(scope="session")
def layer(make):
    return make()
