"""`dslc.train`: what it finds, what it keeps out of its choices, and what it leaves alone."""

import random
import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import torch
from scipy.stats import norm

import dslc
from dslc.losses import regret
from dslc.runtime.learning.descent import Run
from dslc.runtime.learning.judge import Judge
from dslc.runtime.torch.adapters import TensorSolve
from tests.runtime.learning.histories import QUICK, choice, curved_costs, newsvendor, stock_history


def least_squares(features, targets, seen):
    padded = np.column_stack([features, np.ones(len(features))])
    return padded @ np.linalg.lstsq(padded[:seen], targets[:seen])[0]


@pytest.mark.parametrize("sign", [1, -1], ids=["minimise", "maximise"])
def test_it_beats_least_squares_where_a_linear_forecast_is_wrong_and_reports_truly(sign):
    layer, (features, costs) = choice(sign), curved_costs()
    policy = dslc.train(layer, features, sign * costs, epochs=4)
    report, test = policy.report, slice(320, None)

    def paid(forecast):
        return costs[test][np.arange(80), np.argmin(sign * np.asarray(forecast), 1)]

    own, baseline = (
        paid(policy.forecast(features[test])),
        paid(sign * least_squares(features, costs, 240)[test]),
    )
    best = costs[test].min(1)
    assert report.maximise == (sign < 0) and not report.kept_least_squares
    assert (own - best).mean() < 0.7 * (baseline - best).mean()
    for reported, wanted in ((report.trained.costs, own), (report.least_squares.costs, baseline)):
        np.testing.assert_allclose(reported, sign * wanted, rtol=1e-6)
    np.testing.assert_allclose(report.perfect, sign * best, rtol=1e-6)
    assert report.trained.regret == pytest.approx((own - best).mean(), rel=1e-4)
    assert report.saving.low < report.saving.mean < report.saving.high
    assert report.saving.mean == pytest.approx((baseline - own).mean(), rel=1e-4)
    np.testing.assert_allclose((policy(features[test]).numpy() * costs[test]).sum(1), own, rtol=1e-6)


def test_it_keeps_least_squares_where_that_is_right():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 3))
    costs = features @ rng.normal(size=(3, 5)) + 0.3 * rng.normal(size=(400, 5))
    policy = dslc.train(choice(), features, costs, epochs=2)
    assert policy.report.kept_least_squares and "kept" in policy.report.reason
    assert policy.report.trained == policy.report.least_squares and not policy.report.saving.significant
    np.testing.assert_allclose(policy.forecast(features), least_squares(features, costs, 240), atol=1e-9)


def scripted(monkeypatch, runs, validation=8):
    """The report if each run's epochs save these amounts on a regret of 1, which differ among the samples."""
    epochs, regrets = iter(runs), np.ones(validation)

    def descend(start, task, *_):
        scores = []
        for saving in (0, *next(epochs)):
            regrets[:] = 1 - np.resize(saving, validation)
            scores.append(task.score(start))
        regrets[:] = 1
        return Run(start, scores, int(np.argmin(scores)))

    monkeypatch.setattr("dslc.runtime.learning.search.descend", descend)
    monkeypatch.setattr(Judge, "regrets", lambda self, forecasts, rows, relax: np.resize(regrets, len(rows)))
    options = {"split": (10, validation, 2), "rate": [0.1] * len(runs)}
    return dslc.train(choice(gradient_smoothing=0), *curved_costs(12 + validation), **options).report


def test_one_lucky_epoch_does_not_displace_least_squares(monkeypatch):
    assert scripted(monkeypatch, [[0.3, -0.2, -0.2]]).kept_least_squares
    assert not scripted(monkeypatch, [[0.3, 0.2, 0.2]]).kept_least_squares


@pytest.mark.parametrize(("validation", "chosen"), [(8, [True, False]), (200, [False, True])])
def test_among_few_samples_a_later_run_must_win_clearly(monkeypatch, validation, chosen):
    report = scripted(monkeypatch, [[0.2], [[0.9, -0.4]]], validation)
    assert [curve.chosen for curve in report.curves] == chosen


def own_module():
    nn = torch.nn
    return nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 5))


@pytest.fixture
def short_fit(monkeypatch):
    monkeypatch.setattr("dslc.runtime.learning.search.FITTING_EPOCHS", 6)


@pytest.mark.parametrize("forecaster", ["linear", "network", own_module])
def test_nothing_of_the_test_samples_reaches_the_policy(forecaster, short_fit):
    forecaster = forecaster() if callable(forecaster) else forecaster
    features, costs = curved_costs(200)
    other_features, other_costs = features.copy(), costs.copy()
    other_features[160:] = 100 - 50 * features[160:]
    other_costs[160:] = -1e3 * costs[160:]
    first, second = (
        dslc.train(choice(), *data, forecaster=forecaster, epochs=1)
        for data in ((features, costs), (other_features, other_costs))
    )
    assert torch.equal(first.forecast(features), second.forecast(features))
    assert (first.report.curves, first.report.reason) == (second.report.curves, second.report.reason)
    assert first.report.perfect != second.report.perfect


@pytest.mark.parametrize("forecaster", ["network", own_module])
def test_a_network_learns_what_a_line_cannot(forecaster, short_fit):
    features = np.random.default_rng(0).normal(size=(300, 3))
    costs = 1e4 + 100 * abs(features @ np.random.default_rng(1).normal(size=(3, 5)))
    forecaster = forecaster() if callable(forecaster) else forecaster
    linear, bent = (
        dslc.train(choice(), features, costs, forecaster=f, **QUICK) for f in ("linear", forecaster)
    )
    assert bent.report.trained.regret < 0.5 * linear.report.trained.regret


def test_the_seed_decides_and_nothing_of_the_callers_changes(short_fit):
    layer, module, data = choice(gradient_smoothing=0.2), own_module(), curved_costs(100)

    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        weights = [weight.tolist() for weight in module.state_dict().values()]
        return (
            generators,
            weights,
            module.training,
            layer.training,
            layer.on_failure,
            layer.gradient_smoothing,
        )

    def report(seed):
        return dslc.train(layer, *data, forecaster=module, seed=seed, **QUICK).report

    before, first = state(), report(1)
    assert state() == before
    torch.rand(1)
    with torch.inference_mode():
        assert report(1) == first
    assert replace(report(2), seed=1) != first


def test_the_units_of_the_data_do_not_matter():
    features, costs = curved_costs(200)
    plain = dslc.train(choice(), features, costs, **QUICK)
    changed = features * [1e-6, 1, 1e6] + [0, 1e4, 0]
    changed = np.column_stack([changed, np.full(200, 0.1)])
    scaled = dslc.train(choice(), changed, 1e-6 * costs, **QUICK)
    assert not plain.report.kept_least_squares
    np.testing.assert_allclose(1e6 * scaled.forecast(changed), plain.forecast(features), atol=1e-3)


def test_a_demand_is_learned_at_the_quantile_that_the_costs_call_for():
    features, demand, mean = stock_history(1000)
    policy = dslc.train(newsvendor(), features, demand, commit=["order"], epochs=3, rate=0.03)
    assert (policy(features).order.numpy() - mean).mean() == pytest.approx(3 * norm.ppf(4 / 5), abs=0.3)
    assert policy.report.saving.significant and policy.report.commit == ["order"]


def test_a_forecast_in_a_constraint_needs_commit_and_a_recourse():
    features, demand, _ = stock_history(50)
    with pytest.raises(dslc.ModelError, match=r"`demand` is in a constraint.*commit=\[.*`order`"):
        dslc.train(newsvendor(), features, demand)
    with pytest.raises(dslc.SolveError, match=r"no recourse: once `order`, `rush` is fixed"):
        dslc.train(newsvendor(), features, demand, commit=["order", "rush"])


def test_whole_orders_whose_relaxation_has_no_recourse_still_train():
    is_open, make = cp.Variable(name="open", boolean=True), cp.Variable(name="make", nonneg=True)
    demand = cp.Parameter(name="demand")
    layer = dslc.compile(cp.Problem(cp.Minimize(9 * is_open + make), [make >= demand, make <= 99 * is_open]))
    features, demands, _ = stock_history(20)
    report = dslc.train(layer, features, demands[:, 0], commit="open", **QUICK).report
    assert report.trained.regret == pytest.approx(0, abs=1e-6) and not report.trained.failures


def test_several_parameters_are_forecast_and_others_are_known():
    buy, rush = cp.Variable(5, name="buy", nonneg=True), cp.Variable(name="rush", nonneg=True)
    cost, demand, room, fee = (
        cp.Parameter(*a, name=n) for *a, n in [(5, "cost"), ("demand",), ("room",), ("fee",)]
    )
    problem = cp.Problem(cp.Minimize(cost @ buy + fee * rush), [cp.sum(buy) + rush >= demand, buy <= room])
    layer, (features, costs) = dslc.compile(problem), curved_costs(200)
    rng = np.random.default_rng(0)
    true = {"cost": costs, "demand": 9 + features[:, 0] + rng.normal(size=200)}
    known = {"room": rng.uniform(4, 8, 200), "fee": 200.0}
    policy = dslc.train(layer, features, true, known=known, commit="buy", epochs=2, rate=0.1)
    assert policy.report.saving.share > 0.2 and policy.known == ["room"]
    forecast = policy.forecast(features)
    assert forecast["cost"].shape == (200, 5) and forecast["demand"].shape == (200,)
    measured = regret(layer, forecast | known, true | known, commit="buy")[160:].mean()
    assert policy.report.trained.regret == pytest.approx(measured.item(), rel=1e-6)
    assert (policy(features, room=known["room"]).buy.numpy() <= known["room"][:, None] + 1e-6).all()


@pytest.mark.parametrize("kind", ["integers", "cone", "projectnet", "numpy"])
def test_other_models_and_layers_are_scored_by_the_decisions_that_the_policy_makes(kind):
    take, cost = cp.Variable(5, name="take", nonneg=True, integer=kind == "integers"), cp.Parameter(5)
    limits = {"integers": [np.linspace(2, 3, 5) @ take >= 4.5, take <= 1], "cone": [cp.norm(take) <= 0.8]}
    problem = cp.Problem(cp.Minimize(cost @ take), [cp.sum(take) >= 1, take <= 2, *limits.get(kind, [])])
    options = {"projectnet": {"target": "projectnet", "steps": 3}, "numpy": {"framework": "numpy"}}
    features, costs = curved_costs(200)
    policy = dslc.train(dslc.compile(problem, **options.get(kind, {})), features, costs, epochs=2, rate=0.1)
    decisions = policy(features[160:])
    assert isinstance(decisions, np.ndarray if kind == "numpy" else torch.Tensor)
    paid = (np.asarray(decisions) * costs[160:]).sum(1)
    np.testing.assert_allclose(policy.report.trained.costs, paid, rtol=1e-6)
    assert policy.report.saving.share > 0.1


def test_forecasts_that_would_leave_the_model_unbounded_keep_to_the_range_seen():
    buy, cost = cp.Variable(5, nonneg=True), cp.Parameter(5)
    layer, (features, costs) = (
        dslc.compile(cp.Problem(cp.Minimize(cost @ buy), [cp.sum(buy) >= 1])),
        curved_costs(100),
    )
    assert least_squares(features, costs, 60).min() < 0
    policy = dslc.train(layer, features, costs, **QUICK)
    assert policy.forecast(100 * features).min() > 0 and not policy.report.trained.failures


@pytest.mark.parametrize("on_failure", ["raise", "nearest"])
def test_a_test_sample_whose_forecast_is_infeasible_is_counted(on_failure):
    features, demand, _ = stock_history(60)
    features[-1] *= 1e3 * np.sign(features[-1])
    layer = newsvendor(most=60, on_failure=on_failure)
    report = dslc.train(layer, features, demand, commit="order", **QUICK).report
    assert report.trained.failures == (on_failure == "raise")
    assert ("Left out" in str(report)) == (on_failure == "raise")
    assert dslc.Report.from_json(report.to_json()) == report


def test_a_sample_that_has_no_optimum_is_named():
    features, demand, _ = stock_history(50)
    demand[47] = 500
    with pytest.raises(dslc.SolveError, match=r"(?s)realised values.*47.*INFEASIBLE"):
        dslc.train(newsvendor(most=60), features, demand, commit="order")


def test_the_work_and_the_memory_grow_as_the_history_does(monkeypatch):
    layer, solved, peaks = choice(), [], []
    solve = TensorSolve.forward

    def counting(routine, call, keep):
        solved[-1] += len(call.tables[0])
        return solve(routine, call, keep)

    monkeypatch.setattr(TensorSolve, "forward", counting)
    for samples in (1000, 10_000):
        data = curved_costs(samples)
        solved.append(0)
        tracemalloc.start()
        dslc.train(layer, *data, batch_size=samples // 30, **QUICK)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 8 < solved[1] / solved[0] < 12 and peaks[1] < 12 * peaks[0]


def test_progress_shows_only_in_a_terminal(capsys, monkeypatch):
    def shown(**options):
        dslc.train(choice(), *curved_costs(20), **QUICK, **options)
        return capsys.readouterr()

    monkeypatch.delenv("FORCE_COLOR", raising=False)
    assert shown() == ("", "")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "testing" in shown().err
    assert shown(progress=False) == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forecaster": "forest"}, "'linear', 'network' or a torch.nn.Module"),
        ({"forecaster": torch.nn.Linear(3, 4)}, r"outputs of shape \(\d+, 5\), but it gave shape \(\d+, 4\)"),
        ({"forecaster": torch.nn.Linear(2, 5)}, r"features of shape \(\d+, 3\).*but it failed"),
        ({"rate": [0.1, -1]}, "`rate` must be a number above 0"),
        ({"rate": []}, "`rate` must be a number above 0"),
        ({"epochs": 0}, "`epochs` must be"),
        ({"batch_size": 2.5}, "`batch_size` must be"),
        ({"seed": None}, "`seed` must be"),
        ({"commit": "nothing"}, "the model has `take`"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(dslc.InputError, match=message):
        dslc.train(choice(), *curved_costs(20), **options)
