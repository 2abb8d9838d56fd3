"""Laying out a form's cones for the kernels."""

from collections.abc import Callable

import numpy as np

from dslc.program import Cone, Form
from dslc.runtime.cones import nonsymmetric, rotated, second_order, semidefinite
from dslc.runtime.cones.curved import degree
from dslc.runtime.cones.layout import Cones, Curved, Scaling
from dslc.runtime.linalg.coupling import Coupling
from dslc.runtime.linalg.patterns import starts_of
from dslc.runtime.simd.memory import Vector, index

_MEMORY = {
    Cone.ROTATED: rotated.memory_needed,
    Cone.SECOND_ORDER: second_order.memory_needed,
    Cone.SEMIDEFINITE: semidefinite.memory_needed,
}


def plan_cones(form: Form, coupling: Coupling | None) -> Cones:
    bounds, columns, entries = form.bounds, form.c.shape[0], form.cones.entries
    return Cones(
        columns=index(np.append(bounds.columns, np.arange(columns - entries, columns))),
        signs=np.append(bounds.signs, np.ones(entries)),
        bounds=len(bounds.columns),
        starts=starts_of(np.bincount(bounds.columns, minlength=columns)),
        degree=len(bounds.columns) + sum(map(degree, form.cones.kinds.tolist(), form.cones.sizes.tolist())),
        curved=_curved(form, coupling) if coupling else None,
    )


def _curved(form: Form, coupling: Coupling) -> Curved:
    cones = form.cones
    pairs = zip(cones.kinds.tolist(), cones.sizes.tolist())
    own, scratch = np.array([_MEMORY.get(kind, nonsymmetric.memory_needed)(size) for kind, size in pairs]).T
    return Curved(
        kinds=index(cones.kinds),
        powers=np.where(cones.kinds == Cone.POWER, cones.powers, 0.0),
        first=len(form.bounds.columns),
        first_column=form.c.shape[0] - cones.entries,
        memory=starts_of(own),
        scratch=int(scratch.max()),
        coupling=coupling,
    )


def make_scaling(cones: Cones, new: Callable[[int], Vector]) -> Scaling:
    """`new` gives a vector of zeros of some length."""
    own, scratch = (int(cones.curved.memory[-1]), cones.curved.scratch) if cones.curved else (0, 0)
    count = len(cones.curved.kinds) if cones.curved else 0
    return Scaling(new(cones.bounds), new(own), new(scratch), eccentricities=new(count), terms=new(count))
