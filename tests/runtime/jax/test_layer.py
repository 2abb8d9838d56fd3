"""The JAX layer gives torch's values, gradients and errors under its transforms, without `jax_enable_x64`."""

import pickle
import sys
from functools import cache
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import dslc
from dslc import Status
from tests.runtime.cases import ITEMS, curved, linear, quadratic, sample, step

jax = pytest.importorskip("jax")
jnp = jax.numpy

KINDS = {
    "surrogate": (linear, {}),
    "smoothed": (linear, {"smoothing": 0.3}),
    "early": (linear, {"cutoff": 0.1}),
    "arithmetic": (curved, {}),
    "integer": (linear, {"integer": True}),
}
BOTH = (0, 1)
MAIN = ("jit of grad", "jacfwd")


@cache
def layers(kind):
    make, options = KINDS[kind]
    return make(framework="jax", **options), make(**options)


def inputs(*batch, seed=0):
    tensors = sample(*batch, seed=seed, dtype=torch.float32)
    return [jnp.asarray(tensor.numpy()) for tensor in tensors], tensors


def loss_of(function):
    def loss(cost, need):
        take, spare = function(cost, need)
        return (take**2 * jnp.arange(1, ITEMS + 1)).sum() + spare.sum()

    return loss


def assert_all_close(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


GRADIENTS = {
    "grad": lambda layer: jax.grad(loss_of(layer), BOTH),
    "jit of grad": lambda layer: jax.jit(jax.grad(loss_of(layer), BOTH)),
    "grad of vmap of jit": lambda layer: jax.grad(loss_of(jax.vmap(jax.jit(layer))), BOTH),
    "vmap of grad": lambda layer: jax.jit(jax.vmap(jax.grad(loss_of(layer), BOTH))),
    "jacfwd": lambda layer: jax.jit(jax.jacfwd(loss_of(layer), BOTH)),
    "checkpoint": lambda layer: jax.jit(jax.grad(jax.checkpoint(loss_of(layer)), BOTH)),
    "scan": lambda layer: jax.grad(loss_of(lambda *x: jax.lax.map(lambda row: layer(*row), x)), BOTH),
}


@pytest.mark.parametrize(
    ("kind", "way"),
    [*product(KINDS, MAIN), *product(("arithmetic", "integer"), sorted(GRADIENTS.keys() - MAIN))],
)
def test_the_gradient_is_that_of_torch_in_training(kind, way):
    ours, theirs = layers(kind)
    arrays, tensors = inputs(3)
    expected = step(theirs, *tensors)[2:]
    assert expected[0].abs().max() > 1e-3
    assert_all_close(GRADIENTS[way](ours)(*arrays), expected)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("kind", KINDS)
def test_the_value_is_that_of_torch(kind):
    ours, theirs = layers(kind)
    arrays, tensors = inputs(2, 3)
    for function in (ours, jax.jit(jax.vmap(ours))):
        decision = function(*arrays)
        assert decision._fields == ("take", "spare") and decision["take"].dtype == jnp.float32
        assert_all_close(decision, theirs(*tensors), 1e-7)


def test_integers_are_relaxed_only_for_a_gradient():
    layer, cost = layers("integer")[0], jnp.array([1.0, 2.0, 3.0, 4.0])

    def taken(cost, scale):
        return scale * jax.jit(layer)(cost, 1.5).take.sum()

    assert taken(cost, 1.0) == 2
    assert jax.value_and_grad(taken, 1)(cost, 1.0)[0] == 2
    assert jax.value_and_grad(taken, 0)(cost, 1.0)[0] == pytest.approx(1.5)


def test_a_solution_and_its_gradients_are_those_of_torch():
    ours, theirs = layers("arithmetic")
    arrays, tensors = inputs(3)

    def total(layer, cost, need):
        solution = layer.solve(cost, need=need)
        again = layer.objective(solution.values, 2 * cost, need)
        return (solution.objective + solution.duals[0] + again).sum(), solution

    gradients, solution = jax.jit(jax.grad(lambda *x: total(ours, *x), BOTH, has_aux=True))(*arrays)
    value, expected = total(theirs, *(tensor.requires_grad_() for tensor in tensors))
    assert_all_close(gradients, torch.autograd.grad(value, tensors))
    assert isinstance(solution, dslc.Solution) and solution.status.dtype == jnp.int32
    assert_all_close([*solution.duals, solution.gap], [x.detach() for x in (*expected.duals, expected.gap)])


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit, lambda f: jax.jit(jax.vmap(f))])
def test_arithmetic_on_parameters_and_its_derivative_are_in_float64(transform):
    """In float32, 1e9 + a is 1e9, and exp(200) is infinite."""
    x, a = cp.Variable(), cp.Parameter(nonneg=True)
    goal = (cp.abs(a + 1e9) - 1e9) + cp.log(cp.exp(200 * a))
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.square(x - goal))), framework="jax")
    a = jnp.array([1.0, 1.25])
    assert_allclose(transform(layer)(a), [201, 251.25], rtol=1e-6)
    assert_allclose(jax.grad(lambda a: transform(layer)(a).sum())(a), [201, 201], rtol=1e-6)


def test_with_x64_the_results_are_float64():
    ours, theirs = layers("arithmetic")
    tensors = sample(3)
    with jax.enable_x64(True):
        arrays = [jnp.asarray(tensor.numpy()) for tensor in tensors]
        results = [*jax.jit(ours)(*arrays), *jax.jit(jax.grad(loss_of(ours), BOTH))(*arrays)]
        assert jax.jit(ours)(arrays[0].astype(jnp.float32), 2.0).take.dtype == jnp.float32
    assert_all_close(results, step(theirs, *tensors), 1e-12)


@pytest.mark.parametrize("transform", [lambda f: f, jax.vmap, lambda f: jax.grad(loss_of(f))])
def test_an_error_keeps_its_type_outside_jit(transform):
    function, ((cost, need), _) = transform(layers("surrogate")[0]), inputs(5)
    with pytest.raises(dslc.InputError, match=r"`need` is declared to be at least 0.* instance 3"):
        function(cost, need.at[3].set(-1))
    with pytest.raises(dslc.SolveError) as raised:
        function(cost, need.at[3].set(ITEMS + 1))
    assert raised.value.failures == {(3,): Status.INFEASIBLE}


@pytest.mark.parametrize("transform", [jax.vmap, lambda f: jax.grad(loss_of(f))])
def test_an_error_keeps_its_message_under_jit(transform):
    (cost, need), _ = inputs(5)
    for wrong, message in ((-1, r"`need` is declared .* instance 3"), (ITEMS + 1, "instance 3: INFEASIBLE")):
        with pytest.raises(jax.errors.JaxRuntimeError, match=message):
            jax.block_until_ready(jax.jit(transform(layers("surrogate")[0]))(cost, need.at[3].set(wrong)))


def test_a_failure_can_give_nan_a_status_and_zero_gradient():
    layer, ((cost, need), _) = layers("arithmetic")[0].replace(on_failure="nan"), inputs(3)
    need = need.at[1].set(ITEMS + 1)
    assert jax.jit(layer.solve)(cost, need).status.tolist() == [0, Status.INFEASIBLE, 0]
    assert jnp.isnan(jax.jit(layer)(cost, need).spare).tolist() == [False, True, False]
    gradient = jax.jit(jax.grad(lambda c: jnp.nansum(layer.objective(layer(c, need), c, need))))(cost)
    assert (abs(gradient).sum(1) > 0).tolist() == [True, False, True] and jnp.isfinite(gradient).all()


def test_a_second_derivative_raises():
    layer, ((cost, _), _) = layers("arithmetic")[0], inputs()
    for hessian in (jax.hessian, lambda f: jax.jacrev(jax.jacrev(f)), lambda f: jax.jacfwd(jax.jacfwd(f))):
        with pytest.raises(NotImplementedError, match="second derivative"):
            hessian(lambda cost: layer(cost, 2.0).take[0])(cost)


def test_empty_batches_and_models_without_parameters_compile():
    (cost, need), _ = inputs(0)
    assert jax.jit(jax.grad(loss_of(layers("surrogate")[0])))(cost, need).shape == (0, ITEMS)
    x = cp.Variable(2)
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum(x)), [x >= 1]), framework="jax")
    assert jax.jit(layer)().tolist() == [1, 1]


def test_a_bad_argument_is_named():
    layer = layers("surrogate")[0]
    with pytest.raises(dslc.InputError, match=r"`cost` has shape \(2,\)"):
        jax.jit(layer)(jnp.ones(2), 1.0)
    with pytest.raises(dslc.InputError, match=r"jax\.numpy\.stack"):
        jax.grad(lambda a: layer([a] * ITEMS, 1.0).spare)(1.0)


def test_settings_change_only_in_a_copy():
    layer, (arrays, _) = layers("surrogate")[0], inputs(2)
    with pytest.raises(AttributeError, match="replace"):
        layer.smoothing = 0.3
    assert_all_close(layer.replace(smoothing=0.3)(*arrays), layers("smoothed")[0](*arrays), 0)
    assert layer.smoothing is None
    with pytest.raises(dslc.InputError, match="smothing"):
        layer.replace(smothing=0.3)


def test_it_is_saved_loaded_and_pickled(tmp_path):
    arrays, tensors = inputs(2)
    quadratic(backend="cuda").eval().save(tmp_path / "torch.safetensors")
    layer = dslc.load(tmp_path / "torch.safetensors", framework="jax")
    layer.save(tmp_path / "jax.safetensors")
    assert_all_close(
        pickle.loads(pickle.dumps(layer))(*arrays), dslc.load(tmp_path / "jax.safetensors")(*tensors)
    )
    assert_allclose(layer.standard_form(arrays[0][0], 2.0).c[:ITEMS], np.asarray(arrays[0][0]))


def test_without_jax_the_error_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("dslc.runtime.jax")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(dslc.InputError, match=r"dslc\[jax\]"):
        linear(framework="jax")
