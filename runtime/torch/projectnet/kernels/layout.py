"""What the projection reads and writes. The symbols hold in every file of this folder.

The set is Aw = b with lower <= w <= upper and the last columns in any second-order cones. D is the diagonal
of the columns' squared units. One iteration moves the point w, its anchor a and the reduced direction e:

    r = D A' (A D A')^-1 (Aw - b)                       the way back to the rows
    a = a + renewal (w - a)
    e = e + gain r
    z = (a + inertia (w - r - a) - step e) / (1 + step h)
    w = clip(z)                                         or for a cone, the projection of z

The first e is D times the gradient at 0 of a separable quadratic, and h is D times its curvature. With no
inertia, no h and gain = 1 / step, this is Dykstra's projection of a - step e. With gain = inertia / step it
is ADMM for that quadratic plus a pull of 1 - inertia towards the anchor, which converges much faster.
"""

from dataclasses import dataclass

from dslc.runtime.ipm.layout import Work
from dslc.runtime.linalg.ldl import Factor
from dslc.runtime.simd.memory import Block, Index, Vector

STEP, INERTIA, GAIN, RENEWAL = range(4)  # the columns of a schedule, which has a row for each iteration
COEFFICIENTS = 4
ITERATIONS, ERROR, REPORTED = 0, 1, 2  # the first columns of a report, after which come the sides
BITS = 52  # of a float64's mantissa


@dataclass(frozen=True)
class State(Block):
    """An iterate, or a gradient with respect to one. All are views of `everything`."""

    everything: Vector
    w: Vector
    e: Vector
    a: Vector


@dataclass(frozen=True)
class Shape(Block):
    """What stays the same for all iterations, or a gradient with respect to it. Views of `everything`."""

    everything: Vector
    h: Vector
    D: Vector
    lower: Vector
    upper: Vector


@dataclass(frozen=True)
class SecondOrder(Block):
    """The cones, which hold the last columns."""

    starts: Index  # where each begins in z, and where the last ends
    z: Vector  # their part of the latest iteration's


@dataclass(frozen=True)
class Space(Block):
    """The memory in which one thread projects one instance or lane group after another."""

    width: int
    stop: Index  # as in `Work`
    work: Work  # holds the data, and factors A D A'
    factor: Factor  # that of `work`, or plain numbers if all instances share it
    shape: Shape
    state: State
    result: State
    residual: Vector  # Aw - b
    multipliers: Vector  # (A D A')^-1 (Aw - b), and then the unknowns of the dense columns
    damping: Vector  # 1 / (1 + step h)
    damped_step: Vector  # the one step for which that holds
    scratch: Vector  # a number for each column
    sides: Vector  # all that an iteration's adjoint needs to know of z: `bits`, and then `cones.z`
    bits: Vector  # for each BITS columns, two numbers whose bits tell where z was below and above its limits
    cones: SecondOrder | None

    state_gradient: State
    shape_gradient: Shape
    anchor_gradient: Vector
    adjoint: Vector  # of the multipliers

    # A backward pass that needs the iterates runs them again, one segment at a time.
    segment: int
    checkpoints: Vector  # the state at the start of each segment
    past_states: Vector  # the state before each iteration of the segment
    past_sides: Vector
