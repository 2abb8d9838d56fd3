"""The CUDA back end gives what the CPU kernels give: on a GPU if there is one, and on stand-ins for it."""

import os
import subprocess
import sys
from unittest import mock

import cvxpy as cp
import pytest
import torch

import dslc
from dslc.runtime.torch import tensors
from tests.runtime.cases import ITEMS, assert_same, curved, linear, sample, step

pytest.importorskip("numba_cuda")

from dslc.runtime.simd.cuda import driver, launcher
from tests.runtime.simd.cuda import stand_ins

SIMULATING = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
AGREEMENT = 1e-7  # a GPU fuses multiplications with additions, so the iterates differ by rounding
compiled = pytest.mark.skipif(SIMULATING, reason="the simulator compiles nothing")


def on_stand_in(function, *arguments):
    start = mock.Mock(wraps=stand_ins.simulate if SIMULATING else stand_ins.emulate)
    with mock.patch.object(tensors, "has_kernels", lambda _: True), mock.patch.object(driver, "start", start):
        return function(*arguments), start.call_args_list


def agree(function, *inputs, tolerance=AGREEMENT):
    actual, launches = on_stand_in(step, function, *inputs)
    assert len(launches) >= 2
    torch.testing.assert_close(
        actual, step(function, *inputs), rtol=tolerance, atol=tolerance, equal_nan=True
    )
    return launches


@pytest.mark.parametrize(
    ("make", "options"), [(linear, {}), (linear, {"cutoff": 0.1}), (curved, {}), (curved, {"smoothing": 0.3})]
)
def test_values_and_gradients_agree_even_beside_a_failure(make, options):
    cost, need = sample(3 if SIMULATING else 70)
    need[1] = ITEMS + 1
    agree(make(on_failure="nan", **options), cost, need)


def test_duals_and_their_gradients_agree():
    layer = curved()
    agree(lambda *inputs: layer.solve(*inputs).duals[1::-1], *sample(2))


@pytest.mark.skipif(not SIMULATING, reason="it would take another compilation")
def test_a_parameter_in_the_matrix():
    x, weight, need = cp.Variable(ITEMS), cp.Parameter(ITEMS), cp.Parameter()
    layer = dslc.compile(cp.Problem(cp.Minimize(cp.sum_squares(x)), [weight @ x >= need]), [weight, need])
    agree(lambda *inputs: (layer(*inputs), inputs[1]), *sample(2))


@compiled
def test_every_kind_of_cone_agrees():
    x, top, cost, need = cp.Variable(ITEMS), cp.Variable(), cp.Parameter(ITEMS), cp.Parameter()
    limits = [cp.norm(x) <= need, cp.log_sum_exp(x) <= 2, cp.lambda_max(cp.diag(x[:3]) + x[3]) <= top]
    problem = cp.Problem(cp.Minimize(cost @ x + top), limits)
    agree(
        dslc.compile(problem, [cost, need], [x, top]), *sample(3), tolerance=1e-5
    )  # a cone's gradient has no more


@pytest.mark.parametrize("training", [True, False])
def test_projectnet_agrees(training):
    layer = curved(target="projectnet", steps=2, projections=3).train(training)
    agree(layer, *sample(2 if SIMULATING else 40))


def test_tangents_agree():
    arguments = torch.func.jvp, curved(smoothing=0.3), sample(2), sample(2, seed=1)
    assert_same(on_stand_in(*arguments)[0], arguments[0](*arguments[1:]), AGREEMENT)


@compiled
def test_a_batch_too_large_for_one_workspace_takes_several_launches(monkeypatch):
    monkeypatch.setattr(launcher, "WORKSPACE_BYTES", 1)
    assert len(agree(linear(), *sample(70))) == 3 * 3  # the solve, and both parts of the gradient


@compiled
def test_the_passes_compile_to_ptx_that_allocates_nothing():
    for launch in agree(linear(), *sample(2)):
        ptx, _ = stand_ins.compile_for_gpu(*launch.args[:2])
        assert ".entry" in ptx and "fma.rn.f64" in ptx
        assert ".extern" not in ptx


@compiled
def test_these_tests_pass_in_the_simulator():
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", __file__], env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()
