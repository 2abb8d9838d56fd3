"""The objective's weighted squares, of a shifted column or of a residual, as part of H and g."""

from dslc.runtime.active_set.basis import inner
from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.active_set.stack import BLOCK, place
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import WIDTH, Real, add_product
from dslc.runtime.simd.memory import Numbers, set_strip, strip


@kernel
def load(p: Plan, w: Work, theta: Numbers, first: int) -> None:
    """Set `w.data` from this entry on."""
    for i in range(first, len(w.data)):
        w.data[i] = p.data.constant[i]
    for e in range(p.data.starts[first], len(p.targets)):  # most rows have one entry, so loop over entries
        w.data[p.targets[e]] += p.data.values[e] * theta[p.data.columns[e]]


@kernel
def add_squares(p: Plan, w: Work) -> None:
    for k in range(len(p.squared)):
        j, bend = p.squared[k], 2.0 * w.weights[p.residuals + k]
        w.stack[place(p, j, j)] += bend
        w.g[j] += bend * w.shifts[p.residuals + k]
    for k in range(p.residuals):
        slope = 2.0 * w.weights[k] * w.shifts[k]
        for j in range(p.columns):
            w.g[j] += slope * w.R[k * p.top + j]
    for j in range(0, p.columns if p.residuals else 0, BLOCK):
        for i in range(j - j % WIDTH, p.top, WIDTH):
            a = b = c = d = 0.0
            for k in range(p.residuals):
                part, at = w.weights[k] * strip(w.R, k * p.top + i, w.R), k * p.top + j
                a, b = add_product(a, w.R[at], part), add_product(b, w.R[at + 1], part)
                c, d = add_product(c, w.R[at + 2], part), add_product(d, w.R[at + 3], part)
            _add_twice(p, w, i, j, a)
            _add_twice(p, w, i, j + 1, b)
            _add_twice(p, w, i, j + 2, c)
            _add_twice(p, w, i, j + 3, d)


@inline
def _add_twice(p: Plan, w: Work, row: int, column: int, values: Real) -> None:
    if column < p.columns:
        at = place(p, row, column)
        set_strip(w.stack, at, strip(w.stack, at, w.stack) + 2.0 * values)


@kernel
def measure_residuals(p: Plan, w: Work, x: Numbers) -> None:
    """x is padded."""
    for k in range(p.residuals):
        w.residuals[k] = inner(p, w.R, k * p.top, x) + w.shifts[k]
        w.slopes[k] = 2.0 * w.weights[k] * w.residuals[k]


@kernel
def differentiate_squares(p: Plan, w: Work, u: Numbers, x: Numbers) -> None:
    """Replace the weights, the shifts and R by the gradients of -u' times the squares' slope at x."""
    measure_residuals(p, w, x)
    for k in range(len(w.weights)):
        if k < p.residuals:
            along, value = inner(p, w.R, k * p.top, u), w.residuals[k]
        else:
            j = p.squared[k - p.residuals]
            along, value = u[j], x[j] + w.shifts[k]
        w.weights[k], w.shifts[k] = -2.0 * along * value, -2.0 * along * w.weights[k]
    for k in range(p.residuals):
        for j in range(0, p.top, WIDTH):
            set_strip(w.R, k * p.top + j, w.shifts[k] * strip(x, j, x) - w.slopes[k] * strip(u, j, x))
