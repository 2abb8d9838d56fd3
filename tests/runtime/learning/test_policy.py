"""Calling a policy, and its file."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import torch

import dslc
from dslc.program import storage
from tests.blocking import run_without
from tests.runtime.learning.histories import QUICK, choice, curved_costs

FEATURES, COSTS = curved_costs(60)
FRAME = pd.DataFrame(FEATURES, columns=["wind", "load", "gas"]).assign(kind=["a", "b", "c"] * 20)
BY_ENTRY = np.stack([np.log(COSTS), COSTS**0.5], 2)


@pytest.fixture(autouse=True)
def _short_fit(monkeypatch):
    monkeypatch.setattr("dslc.runtime.learning.search.FITTING_EPOCHS", 1)


@pytest.fixture(scope="module")
def named():
    return dslc.train(choice(), FRAME, COSTS, **QUICK)


@pytest.fixture(scope="module")
def limited():
    """One forecaster for the entries, a limit that is known for each sample, and an amount for all."""
    take, cost = cp.Variable(5, name="take", nonneg=True), cp.Parameter(5, name="cost")
    most, amount = cp.Parameter(name="most"), cp.Parameter(name="amount")
    layer = dslc.compile(cp.Problem(cp.Minimize(cost @ take), [cp.sum(take) == amount, take <= most]))
    return dslc.train(layer, BY_ENTRY, COSTS, known={"most": np.linspace(1, 2, 60), "amount": 3}, **QUICK)


def test_features_are_matched_by_name(named):
    assert torch.equal(named.forecast(FRAME[FRAME.columns[::-1]]), named.forecast(FRAME))
    for features, message in [
        (FRAME.drop(columns="load"), "lack `load`"),
        (FRAME.assign(sun=1.0), "`sun`"),
        (FEATURES, "needs a DataFrame of wind, load"),
    ]:
        with pytest.raises(dslc.InputError, match=message):
            named(features)


def test_one_sample_gives_results_with_no_batch(named, limited):
    for one in (FRAME.iloc[7], FRAME.iloc[7].to_dict()):
        torch.testing.assert_close(named.forecast(one), named.forecast(FRAME)[7])
    torch.testing.assert_close(limited(BY_ENTRY[7], most=1.5), limited(BY_ENTRY, most=1.5)[7])


def test_known_values_are_asked_for_unless_all_samples_shared_them(limited):
    assert limited(BY_ENTRY[0], most=2).sum().item() == pytest.approx(3)
    assert limited(BY_ENTRY[0], most=2, amount=4).sum().item() == pytest.approx(4)
    assert limited.solve(BY_ENTRY[:2], most=[2, 0.1]).status.tolist() == [0, dslc.Status.INFEASIBLE]
    for features, known, message in [
        (BY_ENTRY, {}, r"policy\(features, most=\.\.\.\)"),
        (BY_ENTRY, {"most": 1, "cost": COSTS}, "`cost` is forecast"),
        (BY_ENTRY, {"most": 1, "mots": 1}, "'mots'"),
        (BY_ENTRY[:, :4], {"most": 1}, "takes 5 rows of features for a sample, but got 4"),
        (BY_ENTRY[..., :1], {"most": 1}, "takes 2 features, but got 1"),
    ]:
        with pytest.raises(dslc.InputError, match=message):
            limited(features, **known)


def test_a_loaded_policy_is_the_same(limited, tmp_path):
    limited.notes["site"] = ["north"]
    limited.save(tmp_path / "policy")
    loaded = dslc.load(tmp_path / "policy", on_failure="nan")
    assert (loaded.report, loaded.notes) == (limited.report, limited.notes)
    assert torch.equal(loaded(BY_ENTRY, most=1.2), limited(BY_ENTRY, most=1.2))
    assert loaded(BY_ENTRY[0], most=0.1).isnan().all() and not loaded.layer.training


def test_a_saved_network_decides_without_torch_cvxpy_or_the_language(tmp_path):
    policy = dslc.train(choice(), FRAME, COSTS, forecaster="network", **QUICK)
    policy.save(tmp_path / "policy")
    FRAME.to_json(tmp_path / "features", double_precision=15)
    script = """
import dslc, pandas
policy = dslc.load(sys.argv[1] + "/policy", framework="numpy")
print(policy(pandas.read_json(sys.argv[1] + "/features")).argmax(1).tolist())
"""
    printed = run_without("torch cvxpy lark sympy", script, str(tmp_path))
    assert printed.strip() == str(policy(FRAME).argmax(1).tolist())


def test_a_module_of_ones_own_is_given_again(named, tmp_path):
    def module(width=4):
        return torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))

    policy, path = dslc.train(choice(), BY_ENTRY, COSTS, forecaster=module(), **QUICK), tmp_path / "policy"
    policy.save(path)
    assert torch.equal(dslc.load(path, forecaster=module()).forecast(BY_ENTRY), policy.forecast(BY_ENTRY))
    with pytest.raises(dslc.InputError, match=r"Sequential of your own.*forecaster=module"):
        dslc.load(path)
    with pytest.raises(dslc.InputError, match="do not fit"):
        dslc.load(path, forecaster=module(5))
    for other in (named, named.layer):
        other.save(path)
        with pytest.raises(dslc.InputError, match="`forecaster`"):
            dslc.load(path, forecaster=module())


def test_a_projectnet_policy_keeps_its_weights(tmp_path):
    layer = choice.__wrapped__(target="projectnet", steps=2)
    with torch.no_grad():
        layer.schedule.level -= 2
    policy = dslc.train(layer, FEATURES, COSTS, **QUICK)
    policy.save(tmp_path / "policy")
    assert torch.equal(dslc.load(tmp_path / "policy")(FEATURES), layer.eval()(policy.forecast(FEATURES)))


def test_an_interrupted_save_leaves_the_old_file(named, limited, tmp_path, monkeypatch):
    def interrupted(tensors, path, header):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    named.save(tmp_path / "policy")
    monkeypatch.setattr(storage, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        limited.save(tmp_path / "policy")
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]
    assert dslc.load(tmp_path / "policy").report == named.report


@pytest.mark.parametrize(
    "change", [{"report": "{}"}, {"weights": {"linear": np.ones(2), "bias": np.ones(5)}}]
)
def test_a_policy_whose_parts_do_not_fit_is_refused(named, change, tmp_path):
    named.save(tmp_path / "policy")
    saved = storage.read(tmp_path / "policy")
    storage.write(replace(saved, policy=saved.policy | change), tmp_path / "policy")
    with pytest.raises(dslc.InputError, match="damaged"):
        dslc.load(tmp_path / "policy")
