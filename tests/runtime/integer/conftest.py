import pytest


@pytest.fixture(params=["short search", "HiGHS"])
def either_search(request, monkeypatch):
    if request.param == "HiGHS":
        monkeypatch.setattr("dslc.runtime.integer.milp.SHORT_SEARCH", 0)
