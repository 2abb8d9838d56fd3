"""Each cone's operations agree with each other and with finite differences. They run as plain Python."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.constraints import RSOC

import dslc
from dslc.runtime.cones import product as cones
from dslc.runtime.ipm.workspace import make_work
from dslc.runtime.linalg.coupling import add_product

CONSTRAINTS = {
    "small second order": (4, lambda v: cp.SOC(v[0], v[1:])),
    "large second order": (12, lambda v: cp.SOC(v[0], v[1:])),
    "small rotated": (4, lambda v: RSOC(v[0], v[1], v[2:])),
    "large rotated": (12, lambda v: RSOC(v[0], v[1], v[2:])),
    "exponential": (3, lambda v: cp.ExpCone(*v)),
    "power": (3, lambda v: cp.PowCone3D(*v, 0.3)),
    "semidefinite": (16, lambda v: cp.reshape(v, (4, 4), order="C") >> 0),
}


class Cone(SimpleNamespace):
    def scale(self, s, z):
        """G as a dense matrix."""
        w = self.work
        w.point.s[:], w.point.z[:] = s, z
        cones.scale(self.cones, w.point, w.scaling, w.system)
        G = np.zeros((len(s), len(s)))
        for column, unit in zip(G, np.eye(len(s))):
            add_product(self.cones.curved.coupling, w.system.G, 1.0, unit, column)
        return G

    def target(self, mu, ds=0.0, dz=0.0):
        w, step = self.work, self.work.directions.step
        step.s[:], step.z[:] = ds, dz
        cones.aim(self.cones, w.point, w.scaling, mu, 0.0, step, 0.0, 1.0, w.directions.target)
        return w.directions.target.copy()

    def inverse(self, z):
        self.scale(self.unit, z)
        return self.target(1.0) + self.unit

    def near_unit(self, spread=0.15):
        return self.unit + spread * self.rng.uniform(-1, 1, len(self.unit))


@pytest.fixture(params=CONSTRAINTS)
def cone(request):
    size, constraint = CONSTRAINTS[request.param]
    v = cp.Variable(size)
    plan = dslc.compile(cp.Problem(cp.Minimize(0), [constraint(v)]), framework="numpy").model.solver.plan
    work = make_work(plan, 1, 0)
    work.units.columns[:] = 1.0
    cones.move_inside(plan.cones, work.point, work.amended.limits, work.units.columns, 1.0, work.amended.pins)
    return Cone(cones=plan.cones, work=work, unit=work.point.s.copy(), rng=np.random.default_rng(0))


def test_the_start_is_on_the_central_path(cone):
    np.testing.assert_allclose(cone.inverse(cone.unit), cone.unit, atol=1e-12)
    assert cone.unit @ cone.unit == pytest.approx(cone.cones.degree)


def test_the_scaling_is_definite_and_maps_z_to_s(cone):
    s, z = 3 * cone.near_unit(), cone.near_unit() / 7
    G = cone.scale(s, z)
    np.testing.assert_allclose(G @ z, s, atol=1e-7)
    assert np.linalg.eigvalsh(G).min() > 0 and cone.work.scaling.eccentricities[0] > 1e-4


def test_its_factors_give_the_same_product(cone):
    G, w = cone.scale(cone.near_unit(), cone.near_unit()), cone.work
    step, target = w.directions.step, cone.near_unit()
    step.y[:] = cone.rng.normal(size=len(G))
    cones.recover(cone.cones, w.point, w.scaling, target, 1.0, w.local.slack, step)
    np.testing.assert_allclose(step.s + G @ step.y, target, atol=1e-12)


def test_on_the_path_it_is_the_derivative_of_the_inverse(cone):
    z, dz, mu, h = cone.near_unit(), cone.rng.normal(size=len(cone.unit)), 0.01, 1e-4
    ahead, here, behind = (mu * cone.inverse(z + t * dz) for t in (h, 0, -h))
    G = cone.scale(here, z)
    assert cone.work.scaling.eccentricities[0] < 1e-9
    np.testing.assert_allclose(-G @ dz, (ahead - behind) / (2 * h), atol=1e-6)
    second_order = cone.target(mu, -G @ dz, dz)
    np.testing.assert_allclose(second_order, (ahead - 2 * here + behind) / (2 * h * h), atol=1e-3)


def test_a_step_of_one_over_the_blocking_stays_inside_and_a_much_longer_one_does_not(cone):
    w, s = cone.work, cone.near_unit()
    cone.scale(s, cone.unit)
    w.directions.step.s[:], w.directions.step.z[:] = 3 * (cone.near_unit(0.6) - 2 * cone.unit), 0.0
    blocking, _ = cones.blocking(cone.cones, w.point, w.scaling, w.directions.step, np.float64(1), 0.0, 0.0)

    def escape(length):
        ray = np.append(np.zeros(len(w.point.x) - len(s)), s + length * w.directions.step.s)
        return cones.escape(cone.cones, w.scaling, w.amended.limits, np.ones(len(ray)), ray)

    assert escape(0.999 / blocking) == 0 < escape(1.35 / blocking)
