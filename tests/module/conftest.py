from functools import partial

import pytest

from tests.module import cases

KINDS = {
    "smoothed": cases.linear,
    "exact": cases.curved,
    "projectnet": partial(cases.linear, target="projectnet", rule="linear", steps=2),
}


@pytest.fixture(scope="session", params=[*KINDS, "emitted"])
def make(request, tmp_path_factory):
    """Makes a new module of each kind that a user can have, with the options given."""
    if request.param == "emitted":
        return cases.emitted(cases.linear(), tmp_path_factory.mktemp("emitted"))
    return KINDS[request.param]


@pytest.fixture(scope="session")
def layer(make):
    return make()
