"""An orthonormal basis of the active normals, which grows by Gram and Schmidt and shrinks by Givens."""

import math

from dslc.runtime.active_set.layout import Plan, Work
from dslc.runtime.simd.kernels import inline, kernel
from dslc.runtime.simd.lanes import WIDTH, Real, add_product, sum_of_lanes
from dslc.runtime.simd.memory import Numbers, set_strip, strip


@inline
def inner(p: Plan, a: Numbers, first: int, b: Numbers) -> float:
    """The product of b with as many entries from a[first] on."""
    total = strip(a, first, a) * strip(b, 0, a)
    for k in range(WIDTH, p.top, WIDTH):
        total = add_product(total, strip(a, first + k, a), strip(b, k, a))
    return sum_of_lanes(total)


@kernel
def split(p: Plan, w: Work, count: int) -> float:
    """Write `w.normal` as `shares` of the active ones plus a `rest`, whose square is returned."""
    records = w.records
    for i in range(count):
        w.along[i] = inner(p, records, i * p.record, w.normal)
    for k in range(0, p.top, WIDTH):
        set_strip(w.rest, k, strip(w.normal, k, records) - _combine(p, w, k, 0, count))
    for k in range(0, count, WIDTH):
        set_strip(w.shares, k, _combine(p, w, p.top + k, k, count))
    return inner(p, w.rest, 0, w.rest)


@inline
def _combine(p: Plan, w: Work, at: int, first: int, count: int) -> Real:
    """A strip of the sum of the records from `first` on, weighted by `w.along`."""
    records, even, odd = w.records, 0.0, 0.0
    for i in range(first, count - 1, 2):
        even = add_product(even, w.along[i], strip(records, i * p.record + at, records))
        odd = add_product(odd, w.along[i + 1], strip(records, (i + 1) * p.record + at, records))
    if (count - first) % 2:
        even = add_product(even, w.along[count - 1], strip(records, (count - 1) * p.record + at, records))
    return even + odd


@kernel
def extend(p: Plan, w: Work, count: int, square: float) -> None:
    """By the normal that was split last."""
    at, inverse = count * p.record, 1.0 / math.sqrt(square)
    for k in range(0, p.top, WIDTH):
        set_strip(w.records, at + k, inverse * strip(w.rest, k, w.rest))
    for k in range(p.record - p.top):
        w.records[at + p.top + k] = -inverse * w.shares[k] if k < count else 0.0
    w.records[at + p.top + count] = inverse


@kernel
def shrink(p: Plan, w: Work, count: int, leaving: int) -> None:
    """Rotate the records until only the last has a part of that normal, and close its row of S."""
    records = w.records
    for i in range(leaving, count - 1):
        own, after = i * p.record, (i + 1) * p.record
        a, b = records[own + p.top + leaving], records[after + p.top + leaving]
        inverse = 1.0 / math.sqrt(a * a + b * b)
        cosine, sine = b * inverse, a * inverse
        for k in range(0, p.top + i + 2, WIDTH):
            left, right = strip(records, own + k, records), strip(records, after + k, records)
            set_strip(records, own + k, cosine * left - sine * right)
            set_strip(records, after + k, sine * left + cosine * right)
        for k in range(own + p.top + leaving, own + p.top + i + 1):
            records[k] = records[k + 1]
        records[own + p.top + i + 1] = 0.0
