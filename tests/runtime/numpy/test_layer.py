"""The NumPy layer: values, types, errors and files, with no torch."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import dslc
from dslc import Status, losses
from tests.blocking import run_without
from tests.runtime.cases import ITEMS, curved, linear, sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COST = np.array([4.0, 1.0, 3.0, 2.0])


def test_a_call_a_solution_and_an_objective():
    layer, needs = linear(framework="numpy"), np.array([1.5, 2.25])
    decision = layer(COST, need=needs)
    assert_allclose(decision.take, [[0, 1, 0, 0.5], [0, 1, 0.25, 1]], atol=1e-8)
    assert_allclose(layer.objective(decision, 2 * COST, needs), [4, 7.5])
    solution = layer.solve(COST, needs)
    assert isinstance(solution, dslc.Solution) and solution.status.tolist() == [Status.OPTIMAL] * 2
    assert_allclose(solution.objective, [2, 3.75])
    assert_allclose(solution.duals[0], [-2, -3])  # the cost of the last item taken
    assert_allclose(layer.standard_form(COST, 1.5).c[:ITEMS], COST)


def test_a_call_keeps_integers():
    assert linear(framework="numpy", integer=True)(COST, 1.5).take.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("options", [{}, {"smoothing": 0.3}])
@pytest.mark.parametrize("training", [True, False])
def test_a_saved_layer_gives_what_it_gave_in_torch(options, training, tmp_path):
    original, inputs = curved(backend="cuda", **options).train(training), sample(2, 3)
    original.save(tmp_path / "layer.safetensors")
    layer = pickle.loads(pickle.dumps(dslc.load(tmp_path / "layer.safetensors", framework="numpy")))
    assert_allclose(layer(*(value.numpy() for value in inputs)).take, original(*inputs).take, atol=1e-12)


@pytest.mark.parametrize(
    ("cost", "dtype"),
    [
        (COST.astype(np.float16), np.float32),
        (COST.astype(np.float32), np.float32),
        (COST.astype(int), np.float64),
        (COST.astype(object), np.float64),
        (COST.tolist(), np.float64),
        (np.broadcast_to(COST, (2, ITEMS)), np.float64),
    ],
)
def test_results_have_the_dtype_of_the_arrays_and_at_least_float32(cost, dtype):
    take = linear(framework="numpy")(cost, 2).take
    assert type(take) is np.ndarray and take.dtype == dtype
    assert_allclose(take.reshape(-1, ITEMS)[0], [0, 1, 0, 1], atol=1e-8)


@pytest.mark.parametrize(
    ("cost", "need", "message"),
    [
        (COST, [1, -1], "`need` is declared to be at least 0, but it is -1 in instance 1"),
        (1000 * COST, 1, "the expression in `cost` must be finite"),
        (1j * COST, 1, "`cost` must be real"),
        (COST.astype(str), 1, "every entry must be a number"),
        ("text", 1, "`cost` must be an array or a number"),
    ],
)
def test_a_bad_argument_is_named(cost, need, message):
    with pytest.raises(dslc.InputError, match=message):
        curved(framework="numpy")(cost, need)


def test_a_failure_raises_or_gives_nan():
    layer, needs = linear(framework="numpy"), [1, ITEMS + 1]
    with pytest.raises(dslc.SolveError) as raised:
        layer(COST, needs)
    assert raised.value.failures == {(1,): Status.INFEASIBLE}
    layer.on_failure = "nan"
    assert np.isnan(layer.objective(layer(COST, needs), COST, needs)).tolist() == [False, True]


def test_half_precision_may_round_past_a_declared_limit():
    x, share = cp.Variable(), cp.Parameter(bounds=[0, 0.3])
    layer = dslc.compile(cp.Problem(cp.Maximize(x), [x <= share]), framework="numpy")
    assert np.float16(0.3) > np.float64(0.3)
    assert layer(np.float16(0.3)) == pytest.approx(0.3)


def test_what_is_torchs_alone_says_so(tmp_path):
    with pytest.raises(dslc.InputError, match=r"ProjectNet .* needs framework='torch'"):
        linear(framework="numpy", target="projectnet")
    linear(target="projectnet").save(tmp_path / "net.safetensors")
    with pytest.raises(dslc.InputError, match=r"ProjectNet .* needs framework='torch'"):
        dslc.load(tmp_path / "net.safetensors", framework="jax")
    with pytest.raises(dslc.InputError, match="no option `backend`"):
        linear(framework="numpy", backend="cuda")
    with pytest.raises(dslc.InputError, match="framework='torch'"):
        losses.regret(linear(framework="numpy"), (COST, 1), (COST, 1))
    with pytest.raises(dslc.InputError, match="unknown framework 'keras'"):
        linear(framework="keras")


def test_it_compiles_saves_and_loads_where_no_framework_can_be_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = """
import cvxpy as cp, dslc
x, cost = cp.Variable(2, integer=True), cp.Parameter(2)
problem = cp.Problem(cp.Minimize(cost @ x), [x >= 0, 2 * cp.sum(x) >= 3])
dslc.compile(problem, framework="numpy").save("layer.safetensors")
print(dslc.load("layer.safetensors", framework="numpy").solve([2, 1]).values.tolist())
"""
    assert run_without("torch jax", script) == "[0.0, 2.0]\n"
