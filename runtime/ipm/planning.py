"""From a `Form` to the `Plan` that the kernels take, which all instances share."""

import numpy as np
from scipy import sparse

from dslc.program import Form, constant_part, set_varies, varies
from dslc.runtime.cones.planning import plan_cones
from dslc.runtime.ipm.groups import plan_groups
from dslc.runtime.ipm.layout import Plan
from dslc.runtime.ipm.scaling import equilibrate
from dslc.runtime.linalg.system import make_structure
from dslc.runtime.simd.interrupts import FEW_ENTRIES, interruptibly
from dslc.runtime.simd.jit import call
from dslc.runtime.simd.memory import index
from dslc.runtime.simd.vectors import Map


def make_plan(form: Form) -> Plan:
    large = len(form.A.rows) + len(form.Q.rows) > FEW_ENTRIES
    return interruptibly(lambda: _plan(form)) if large else _plan(form)


def _plan(form: Form) -> Plan:
    columns, rows = form.c.shape[0], form.b.shape[0]
    A, Q, terms, bounds = form.A, form.Q, form.terms, form.bounds
    structure, entries = make_structure(form)
    varying = varies(A.values)
    no_limits = sparse.csr_array((form.cones.entries, form.c.shape[1]))
    # In the order of the fields of `Data`.
    data = [form.offset, form.c, Q.values, terms.weights, terms.shifts, form.b, bounds.limits, no_limits]
    plan = Plan(
        column_starts=structure.column_starts,
        rows=structure.rows,
        q_rows=structure.q_rows,
        q_columns=index(Q.columns),
        q_diagonal=index(np.flatnonzero(Q.rows == Q.columns)),
        term_columns=index(terms.columns),
        curves=index(terms.curves),
        powers=np.ascontiguousarray(terms.powers, dtype=float),
        cones=plan_cones(form, structure.coupling),
        kkt=structure,
        groups=plan_groups(form),
        slacks=form.slacks,
        varying_matrix=varying,
        varying_set=set_varies(form),
        data_count=sum(int(np.count_nonzero(np.diff(part.indptr))) for part in (form.b, bounds.limits)),
        data=Map.of(sparse.vstack([*data, A.values[entries]] if varying else data, format="csr")),
        matrix=np.zeros(0) if varying else constant_part(A.values)[entries],
        column_units=np.ones(columns),
        row_units=np.ones(rows),
    )
    if (abs(plan.matrix) != 1).any():  # or else the units are right, or each instance has its own
        call(equilibrate, plan, plan.matrix, plan.column_units, plan.row_units, *np.empty((2, rows)))
    return plan
